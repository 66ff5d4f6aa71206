/** A message of a table's or view's stream of changes. */
interface Message<Row> {
  reset?: boolean;
  more?: boolean;
  changes: { op: "+I" | "-U" | "+U" | "-D"; row: Row }[];
}

const reopenMillis = 3000;

/**
 * Keeps a copy of the rows behind a `…/changes` URL, and gives them to `onRows` after each whole transaction.
 * It calls `onLost` when a connection fails, and tries again until the function that it returns is called.
 * The URL may have `filter`, `numbers` and `access_token`.
 */
export function fold<Row>(url: string, onRows: (rows: Row[]) => void, onLost?: () => void): () => void {
  const held = new Map<string, Row[]>(); // equal rows, by their JSON
  let source: EventSource;
  let reopening: ReturnType<typeof setTimeout> | undefined;

  function apply({ reset, changes }: Message<Row>): void {
    if (reset) held.clear();
    for (const { op, row } of changes) {
      const key = JSON.stringify(row);
      const copies = held.get(key) ?? [];
      if (op === "+I" || op === "+U") copies.push(row);
      else copies.pop();
      if (copies.length > 0) held.set(key, copies);
      else held.delete(key);
    }
  }

  function open(): void {
    let unfinished: Message<Row>[] = [];
    source = new EventSource(url);
    source.onmessage = (event: MessageEvent<string>): void => {
      const message: Message<Row> = JSON.parse(event.data);
      unfinished.push(message);
      if (message.more) return;
      unfinished.splice(0).forEach(apply);
      onRows([...held.values()].flat());
    };
    source.onerror = (): void => {
      unfinished = []; // the server sends it again from its start
      // EventSource resumes by itself after a cut, but gives up on an error status, such as a proxy's 502.
      if (source.readyState === EventSource.CLOSED) reopening = setTimeout(open, reopenMillis);
      onLost?.();
    };
  }

  open();
  return (): void => {
    clearTimeout(reopening);
    source.close();
  };
}
