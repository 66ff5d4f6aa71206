openapi: 3.0.3
info:
  title: Joinery
  version: "1"
  description: |
    Post events, join them to cached tables with Flink SQL, and read the results as rows or as a stream of changes.

    A 2xx reply to a write means that all of it is on disk. Any other reply is a `Problem`.
    A query parameter that an operation does not list is refused.

    A server that has tokens answers 401 without one, and 403 to one that may not do what is asked. An admin token may
    do everything, a write token may post events, and a read token may make GET requests.
  license:
    name: Apache-2.0
    url: https://www.apache.org/licenses/LICENSE-2.0
servers:
  - url: http://127.0.0.1:8080
security:
  - {}
  - bearer: []
  - accessToken: []
tags:
  - name: sql
    description: Define and query pipelines.
  - name: tables
    description: Event streams, pushed tables and dimensions.
  - name: views
    description: Query results that are kept up to date.
  - name: sinks
    description: Destinations of INSERT INTO.
  - name: operations
    description: Probes, metrics, backups and this document.

paths:
  /v1/sql:
    post:
      operationId: runSql
      tags: [sql]
      summary: Run a script
      description: Runs every statement or none. A bad script is 400, and a source that cannot be reached is 502.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Script"}
          text/plain:
            schema: {type: string}
            example: CREATE TABLE words (word STRING);
      responses:
        "200":
          description: One result for each statement.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ScriptReply"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/apply:
    post:
      operationId: applyScripts
      tags: [sql]
      summary: Make the pipeline as its scripts say
      description: |
        Applies the files as one transaction, as a start with `--sql` does, while posts go on. They have the rights of
        any SQL sent over HTTP, but an option that is left as a `--sql` file wrote it keeps its variables and its path.
        A refusal names the `file`, `line` and `column`. A replica refuses every apply.
        A multipart body has the scripts in order, each with its file name, as `curl -F file=@shop.sql` sends them.
      parameters:
        - name: name
          in: query
          description: The file's name, where the body is one script. Give that of its `--sql` file, without the folder.
          schema: {type: string, default: apply.sql}
        - name: dry_run
          in: query
          description: Gives the plan, or every problem, and changes nothing.
          schema: {type: boolean, default: false}
        - name: force_rebuild
          in: query
          description: Consents, for this apply alone, to a rebuild that loses rows.
          schema: {type: boolean, default: false}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Scripts"}
          text/plain:
            schema: {type: string}
            example: CREATE TABLE words (word STRING);
          multipart/form-data: {}
      responses:
        "200":
          description: What was done or, in a dry run, would be.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ApplyReply"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables:
    get:
      operationId: listTables
      tags: [tables]
      summary: List the tables
      responses:
        "200":
          description: Every table.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/TableList"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{name}:
    get:
      operationId: getTable
      tags: [tables]
      summary: Describe a table
      parameters:
        - $ref: "#/components/parameters/Name"
      responses:
        "200":
          description: Its columns and status.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Relation"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{name}/events:
    post:
      operationId: postEvents
      tags: [tables]
      summary: Post events
      description: |
        Appends to an event stream, or upserts into a table that has a primary key. The request is applied whole or
        not at all. Fields match columns exactly, or else, unless they have one letter, ignoring case, inner underscores and spaces.
        A missing field is NULL.
        The body may be sent with `Content-Encoding: gzip`. After a 503, nothing was applied: retry after `Retry-After`.
      parameters:
        - $ref: "#/components/parameters/Name"
        - name: return
          in: query
          description: A view or table. The reply lists the changes that this request made to it.
          schema: {type: string}
          example: enriched
        - $ref: "#/components/parameters/Each"
        - $ref: "#/components/parameters/OnErrorParameter"
        - $ref: "#/components/parameters/Op"
        - $ref: "#/components/parameters/Numbers"
        - name: charset
          in: query
          description: The encoding of the body, such as `windows-1252`. The default is that of the `Content-Type`, or else UTF-8. A byte order mark overrides it.
          schema: {type: string}
        - name: delimiter
          in: query
          description: What separates CSV cells, if it is not to be detected. A character, or `comma`, `semicolon`, `tab`, `pipe` or `space`.
          schema: {type: string}
        - name: decimal
          in: query
          description: The decimal mark in CSV, `point` or `comma`, where the cells leave it in doubt.
          schema: {type: string}
        - name: date_order
          in: query
          description: How to read a CSV date such as 03/04/2024, `dmy` or `mdy`.
          schema: {type: string}
        - name: epoch_unit
          in: query
          description: What a number counts where it stands for a time, `s`, `ms`, `us`, `ns` or `d`. By default it is in the one unit that puts it between 1974 and 2200.
          schema: {type: string}
        - name: "null"
          in: query
          description: The text of a CSV cell that stands for NULL.
          schema: {type: string}
        - name: header
          in: query
          description: "`auto` reads the first CSV row as names. With `none` cells go by position, as they do with `skip` after the first row."
          schema: {type: string}
        - name: quote
          in: query
          description: The character that quotes a CSV cell, or `none`.
          schema: {type: string}
        - name: escape
          in: query
          description: The character that makes the next one in a CSV cell plain.
          schema: {type: string}
        - name: array_delimiter
          in: query
          description: What separates the parts of an ARRAY or ROW in a CSV cell.
          schema: {type: string}
        - name: comments
          in: query
          description: Passes over CSV lines that start with a hash sign.
          schema: {type: boolean}
        - name: require_fields
          in: query
          description: Refuses a JSON event that lacks a column.
          schema: {type: boolean}
        - $ref: "#/components/parameters/DryRun"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Events"}
          application/x-ndjson:
            schema: {type: string, format: binary, description: One JSON object a line.}
          text/csv:
            schema: {type: string, description: A header row and then one event a row.}
            example: "order_id,user_id,amount\n1,1,12.50\n"
          text/plain:
            schema: {type: string, description: "One event a line, for a table of one column."}
      responses:
        "200":
          description: The events are on disk or, in a dry run, have been checked.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PostReply"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{name}/events/{view}:
    post:
      operationId: postEventsReturning
      tags: [tables]
      summary: Post events, and get their changes to a view
      description: The same as `return=VIEW`. As a path, it can have a reply of the view's own type in `/v1/openapi.json`.
      parameters:
        - $ref: "#/components/parameters/Name"
        - name: view
          in: path
          required: true
          schema: {type: string}
          example: enriched
        - $ref: "#/components/parameters/Each"
        - $ref: "#/components/parameters/OnErrorParameter"
        - $ref: "#/components/parameters/Op"
        - $ref: "#/components/parameters/Numbers"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Events"}
      responses:
        "200":
          description: The events are on disk.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PostReply"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{name}/refresh:
    post:
      operationId: refreshTable
      tags: [tables]
      summary: Rescan a dimension now
      description: |
        Replies once the differences are committed. If the source fails, the reply is 502 and nothing changes.
        A scan that would delete over half of a table of 1,000 rows or more is held with 409.
      parameters:
        - $ref: "#/components/parameters/Name"
        - name: force
          in: query
          description: Applies the scan however many rows it deletes.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: The table matches its source.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RefreshReply"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{name}/rows:
    get:
      operationId: getTableRows
      tags: [tables]
      summary: Read a page of a table's rows
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Filter"
        - $ref: "#/components/parameters/Numbers"
      responses:
        "200":
          description: The current rows.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Page"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{name}/changes:
    get:
      operationId: streamTableChanges
      tags: [tables]
      summary: Follow a table's changes
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/From"
        - $ref: "#/components/parameters/Tail"
        - $ref: "#/components/parameters/Mode"
        - $ref: "#/components/parameters/Format"
        - $ref: "#/components/parameters/Filter"
        - $ref: "#/components/parameters/Numbers"
        - $ref: "#/components/parameters/LastEventId"
      responses:
        "200": {$ref: "#/components/responses/Changes"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/views:
    get:
      operationId: listViews
      tags: [views]
      summary: List the views
      responses:
        "200":
          description: Every view.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ViewList"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/views/{name}:
    get:
      operationId: getView
      tags: [views]
      summary: Describe a view
      parameters:
        - $ref: "#/components/parameters/Name"
      responses:
        "200":
          description: Its columns and status.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Relation"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/views/{name}/rows:
    get:
      operationId: getViewRows
      tags: [views]
      summary: Read a page of a view's rows
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
        - $ref: "#/components/parameters/Filter"
        - $ref: "#/components/parameters/Numbers"
      responses:
        "200":
          description: The current rows.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Page"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/views/{name}/changes:
    get:
      operationId: streamViewChanges
      tags: [views]
      summary: Follow a view's changes
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/From"
        - $ref: "#/components/parameters/Tail"
        - $ref: "#/components/parameters/Mode"
        - $ref: "#/components/parameters/Format"
        - $ref: "#/components/parameters/Filter"
        - $ref: "#/components/parameters/Numbers"
        - $ref: "#/components/parameters/LastEventId"
      responses:
        "200": {$ref: "#/components/responses/Changes"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sinks:
    get:
      operationId: listSinks
      tags: [sinks]
      summary: List the sinks
      responses:
        "200":
          description: Every sink.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SinkList"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sinks/{name}:
    get:
      operationId: getSink
      tags: [sinks]
      summary: Describe a sink
      parameters:
        - $ref: "#/components/parameters/Name"
      responses:
        "200":
          description: Its columns and status.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Relation"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sinks/{name}/skip:
    post:
      operationId: skipChange
      tags: [sinks]
      summary: Pass over the change that a sink is stuck on
      description: The change is recorded in `joinery_errors`. A sink that is not `stuck`, such as one that is merely unreachable, is 400.
      parameters:
        - $ref: "#/components/parameters/Name"
      responses:
        "200":
          description: The sink has moved on.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SkipReply"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sinks/{name}/resync:
    post:
      operationId: resyncSink
      tags: [sinks]
      summary: Send a sink its query's rows again
      description: |
        Replies once the rows are on disk. They follow what the sink has yet to deliver, and its `lag` shows when they have arrived.
        Nothing is deleted, so a destination with no key that still has the rows gets them twice. A replica refuses it.
      parameters:
        - $ref: "#/components/parameters/Name"
        - name: force
          in: query
          description: Runs an append-only query again even if, for want of expired events or history, that may give other rows than it did.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: The rows will be delivered.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ResyncReply"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/backup:
    post:
      operationId: takeBackup
      tags: [operations]
      summary: Download a backup
      description: Copies the data folder as of one transaction, while posts go on. If it fails partway, the connection is cut.
      responses:
        "200":
          description: An archive for `joinery restore`.
          content:
            application/x-tar:
              schema: {type: string, format: binary}
        default: {$ref: "#/components/responses/Problem"}

  /healthz:
    get:
      operationId: getHealth
      security: []
      tags: [operations]
      summary: Check that the process is alive
      responses:
        "200":
          description: It is.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Probe"}
        default: {$ref: "#/components/responses/Problem"}

  /readyz:
    get:
      operationId: getReadiness
      security: []
      tags: [operations]
      summary: Check that the server takes requests
      description: Is 503 while the server starts or shuts down. It does not depend on MySQL, Redis or Kafka.
      responses:
        "200":
          description: It does.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Probe"}
        default: {$ref: "#/components/responses/Problem"}

  /metrics:
    get:
      operationId: getMetrics
      tags: [operations]
      summary: Read the Prometheus metrics
      responses:
        "200":
          description: The metrics, in the text exposition format.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Problem"}

  /v1/openapi.json:
    get:
      operationId: getTypedOpenApi
      tags: [operations]
      summary: Read this document, with typed operations for each table and view
      description: Any token may ask, and is shown only what it may use.
      parameters:
        - $ref: "#/components/parameters/Numbers"
      responses:
        "200":
          description: The OpenAPI document.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Problem"}

  /openapi.yaml:
    get:
      operationId: getOpenApi
      security: []
      tags: [operations]
      summary: Read this document
      responses:
        "200":
          description: The OpenAPI document.
          content:
            application/yaml:
              schema: {type: object}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: An admin, write or read token.
    accessToken:
      type: apiKey
      in: query
      name: access_token
      description: A read token, for clients such as `EventSource` that cannot set a header.

  parameters:
    Name:
      name: name
      in: path
      required: true
      description: The name given in SQL. It may contain dots and colons, as a monitor's `shop.users` and `shop.users:sink` do.
      schema: {type: string}
      example: orders
    Limit:
      name: limit
      in: query
      description: The most rows to return.
      schema: {type: integer, minimum: 1, maximum: 100000, default: 1000, x-go-type-skip-optional-pointer: false}
    After:
      name: after
      in: query
      description: The `next` of the previous page.
      schema: {type: string}
    Filter:
      name: filter
      in: query
      description: |
        `COLUMN=VALUE` keeps the rows with that value. A row must match every column that is named, and any one of
        the values given for a column.
      style: form
      explode: true
      schema:
        type: array
        maxItems: 100
        items: {type: string}
      example: [city=Oslo]
    Numbers:
      name: numbers
      in: query
      schema: {$ref: "#/components/schemas/Numbers"}
    From:
      name: from
      in: query
      description: |
        `now` skips the snapshot. A message's `id` resumes after that message; if that is no longer possible, the
        stream opens with a reset and a snapshot.
      schema: {type: string}
      example: now
    Tail:
      name: tail
      in: query
      description: Keeps the snapshot of an append-only table or view to this many of its latest rows.
      schema: {type: integer, minimum: 0, maximum: 100000, x-go-type-skip-optional-pointer: false}
    Mode:
      name: mode
      in: query
      schema: {$ref: "#/components/schemas/Mode"}
    Format:
      name: format
      in: query
      schema: {$ref: "#/components/schemas/Format"}
    Each:
      name: each
      in: query
      description: Gives every event a transaction of its own. They are still committed together.
      schema: {type: boolean, default: false}
    DryRun:
      name: dry_run
      in: query
      description: |
        Reads and checks the body as a real post would, but stores nothing, runs no query and uses up no `Idempotency-Key`.
        It cannot be combined with `return`.
      schema: {type: boolean, default: false}
    OnErrorParameter:
      name: on_error
      in: query
      schema: {$ref: "#/components/schemas/OnError"}
    Op:
      name: op
      in: query
      schema: {$ref: "#/components/schemas/WriteOp"}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: |
        Makes a retry safe. For 24 hours, the same request with the same key gets the first reply and applies
        nothing, and another request with that key gets 422. It may be bare or in double quotes.
      schema: {type: string, minLength: 1, maxLength: 255}
      example: order-1042
    LastEventId:
      name: Last-Event-ID
      in: header
      description: The `id` of the last message received. It overrides `from`.
      schema: {type: string}

  responses:
    Problem:
      description: The request was refused, and `detail` says why.
      headers:
        WWW-Authenticate:
          description: On a 401, the `Bearer` challenge.
          schema: {type: string}
        Retry-After:
          description: On a 503 or 507, the seconds to wait before trying again.
          schema: {type: integer}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Changes:
      description: |
        Server-sent events, all unnamed, whose `data` is a `Transaction`. The first is a reset with the current rows,
        unless the request resumes or says `from=now`. Only a transaction's last message has an `id`.
        A comment is sent every 15 seconds.
      content:
        text/event-stream:
          schema: {type: string}
          example: |
            id: 5f1c2a90-3-8d04be17-42
            data: {"seq":42,"changes":[{"op":"-U","row":{"word":"Hello","n":1}},{"op":"+U","row":{"word":"Hello","n":2}}]}

  schemas:
    Numbers:
      type: string
      description: "`string` puts BIGINT and DECIMAL values in quotes, so that JavaScript does not round them."
      enum: [number, string]
      default: number
    OnError:
      type: string
      description: Whether a bad event refuses the whole request, or is skipped and listed under `rejected`.
      enum: [fail, skip]
      default: fail
    WriteOp:
      type: string
      description: "`delete` removes rows by key from a table that has a primary key."
      enum: [upsert, delete]
      default: upsert
    Mode:
      type: string
      description: |
        `retract` sends every change. `upsert` leaves out `-U`, and needs a key. `append` is refused unless rows are
        only ever added.
      enum: [retract, upsert, append]
      default: retract
    Format:
      type: string
      description: "`print` sends each change as a message of its own, such as `(true,Hello,1)`."
      enum: [json, print]
      default: json
    Seq:
      type: integer
      format: int64
      minimum: 0
      x-go-type: uint64
      description: The number of a transaction. It only ever rises.
      example: 42
    Row:
      type: object
      description: A value for each column, by name.
      additionalProperties: true
      example: {order_id: 1, user_id: 1, amount: 12.50}
    Events:
      description: One event, or an array of them.
      oneOf:
        - $ref: "#/components/schemas/Row"
        - type: array
          items: {$ref: "#/components/schemas/Row"}
    Column:
      type: object
      required: [name, type]
      properties:
        name: {type: string, example: amount}
        type: {type: string, description: The SQL type., example: "DECIMAL(10, 2)"}
    ChangeOp:
      type: string
      description: An insert, the row before an update, the row after it, or a delete.
      enum: ["+I", "-U", "+U", "-D"]
      x-enum-varnames: [Insert, UpdateBefore, UpdateAfter, Delete]
    Change:
      type: object
      required: [op, row]
      properties:
        op: {$ref: "#/components/schemas/ChangeOp"}
        row: {$ref: "#/components/schemas/Row"}
    Transaction:
      type: object
      description: The `data` of a server-sent event.
      required: [seq, changes]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        reset: {type: boolean, description: Drop the rows that you hold; the current ones follow.}
        more: {type: boolean, description: The next message continues this transaction.}
        changes:
          type: array
          items: {$ref: "#/components/schemas/Change"}
    Script:
      type: object
      required: [sql]
      additionalProperties: false
      properties:
        sql: {type: string, example: SELECT * FROM by_city}
    ScriptReply:
      type: object
      required: [results]
      properties:
        results:
          type: array
          items: {$ref: "#/components/schemas/StatementResult"}
    Scripts:
      type: object
      description: Either `files`, or `sql` for one script.
      additionalProperties: false
      properties:
        files:
          type: array
          maxItems: 1000
          items: {$ref: "#/components/schemas/ScriptFile"}
        sql: {type: string}
    ScriptFile:
      type: object
      required: [name, sql]
      additionalProperties: false
      properties:
        name: {type: string, description: "The file's name, of which only the last part counts.", example: shop.sql}
        sql: {type: string, example: CREATE TABLE words (word STRING)}
    ApplyReply:
      type: object
      required: [plan, results]
      properties:
        plan:
          type: array
          description: What becomes of each table, view and sink that changes. It is empty if all is as the scripts say.
          items: {$ref: "#/components/schemas/Effect"}
        results:
          type: array
          description: The statements that did something, or have something to show.
          items: {$ref: "#/components/schemas/StatementResult"}
        dry_run: {type: boolean, description: Says that nothing was changed.}
    Effect:
      type: object
      required: [kind, name, change]
      properties:
        kind: {type: string, description: "`table`, `view`, `sink`, `monitor` or `index`.", example: view}
        name: {type: string, example: by_city}
        change: {type: string, description: "What is kept, rebuilt, resent or lost, in words that follow the name.", example: is created}
    StatementResult:
      type: object
      required: [statement]
      properties:
        statement: {type: string, example: CREATE VIEW}
        name: {type: string, description: What the statement acted on.}
        columns:
          type: array
          description: The columns of `rows`, or of what was created.
          items: {$ref: "#/components/schemas/Column"}
        rows:
          type: array
          items: {$ref: "#/components/schemas/Row"}
        warnings:
          type: array
          items: {type: string}
        file: {type: string, description: "In an apply, the statement's file."}
        plan:
          type: array
          description: What the statement did to the tables, views and sinks that were there before it.
          items: {$ref: "#/components/schemas/Effect"}
    PostReply:
      type: object
      required: [seq, accepted]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        accepted: {type: integer, description: "How many events were taken or, in a dry run, are good.", example: 1}
        dry_run: {type: boolean, description: Says that nothing was stored. `seq` is then that of the latest transaction.}
        columns:
          type: array
          description: In a dry run, the columns that an event can fill.
          items: {$ref: "#/components/schemas/Column"}
        duplicates: {type: integer, description: "How many events were left out because their `dedup-key` had been seen, if any."}
        changes:
          type: array
          description: What the request did to the view named by `return`.
          items: {$ref: "#/components/schemas/Change"}
        truncated:
          type: boolean
          description: Says that `changes` stops short, at about 100,000 or twice the events. The stream has them all.
        ignored_fields:
          type: array
          description: The first 100 fields that match no column.
          items: {type: string}
        rejected:
          type: array
          description: The first 1,000 events that `on_error=skip` left out.
          items: {$ref: "#/components/schemas/Rejection"}
        rejected_count: {type: integer, description: How many events were left out in all.}
        errors:
          type: array
          description: The first 100 rows that views left out because an expression failed on them.
          items: {$ref: "#/components/schemas/FailedRow"}
        late:
          type: array
          description: The views and sinks that found any of these events behind their watermark.
          items: {$ref: "#/components/schemas/LateEvents"}
    LateEvents:
      type: object
      required: [view, events]
      properties:
        view: {type: string}
        events: {type: integer, description: How many of the request's events it found late.}
    Rejection:
      type: object
      required: [line, detail]
      properties:
        line: {type: integer, description: "The event's line, or its position in an array, from 1."}
        field: {type: string, example: "items[2].sku"}
        detail: {type: string}
    FailedRow:
      type: object
      required: [view, detail, input]
      properties:
        view: {type: string}
        detail: {type: string}
        input: {type: string, description: "The row, as JSON text."}
    SkipReply:
      type: object
      required: [seq, index, detail]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        index: {type: integer, description: The change's place in its transaction.}
        detail: {type: string, description: Why the sink could not take it.}
    ResyncReply:
      type: object
      required: [seq, rows, complete, detail]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        rows: {type: integer, format: int64, description: How many rows are sent.}
        complete: {type: boolean, description: "False if some rows that the query once gave can no longer be sent, as when they have expired."}
        detail: {type: string, description: "What is sent, and what is not."}
    RefreshReply:
      type: object
      required: [seq]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
    Page:
      type: object
      required: [seq, rows]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        rows:
          type: array
          items: {$ref: "#/components/schemas/Row"}
        next: {type: string, description: Pass it as `after` for the next page. The last page has none.}
    TableList:
      type: object
      required: [tables]
      properties:
        tables:
          type: array
          items: {$ref: "#/components/schemas/Relation"}
        loading:
          type: array
          description: The dimensions that a script is creating, which join `tables` once it has succeeded.
          items: {$ref: "#/components/schemas/Load"}
    Load:
      type: object
      description: A dimension's first scan.
      required: [name, rows]
      properties:
        name: {type: string, example: users}
        rows: {type: integer, format: int64, description: The rows read so far.}
    ViewList:
      type: object
      required: [views]
      properties:
        views:
          type: array
          items: {$ref: "#/components/schemas/Relation"}
    SinkList:
      type: object
      required: [sinks]
      properties:
        sinks:
          type: array
          items: {$ref: "#/components/schemas/Relation"}
    Relation:
      type: object
      description: A table, view or sink.
      required: [name, kind, columns, key, append_only, inputs, status]
      properties:
        name: {type: string, example: by_city}
        kind: {type: string, enum: [table, view, sink]}
        connector: {type: string, description: A view has none., example: jdbc}
        columns:
          type: array
          items: {$ref: "#/components/schemas/Column"}
        key:
          type: array
          nullable: true
          description: The columns that identify a row. It is null if there is no key, and empty if there is only one row.
          items: {type: string}
        append_only: {type: boolean, description: Whether rows are only ever added.}
        updated_by: {type: string, description: What makes it other than append-only., example: GROUP BY}
        refreshable: {type: boolean, description: Marks a dimension that can be refreshed.}
        inputs:
          type: array
          description: The tables and views that it reads.
          items: {type: string}
        status: {$ref: "#/components/schemas/Status"}
    Status:
      type: object
      description: How it is doing. Counts start at 0 with the process.
      required: [seq, changes, rows, state_bytes, failed_rows, late_rows, lookup_hits, lookup_misses, refreshes, refresh_failures, lag]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        changes: {type: integer, format: int64, description: "Changes emitted or, by a sink, delivered."}
        rows: {type: integer, format: int64, description: The size of a keyed table or a dimension.}
        state_bytes: {type: integer, format: int64, description: State held in memory.}
        history_bytes: {type: integer, format: int64, description: "The disk that a table's past versions, or the answers to its lookups, take up."}
        failed_rows: {type: integer, format: int64, description: "Rows that a query left out, or records that a source set aside. `joinery_errors` has the latest."}
        late_rows: {type: integer, format: int64, description: Rows that reached a query behind its watermark.}
        future_rows: {type: integer, format: int64, description: Events too far ahead of their arrival to move a query's watermark.}
        lookup_hits: {type: integer, format: int64, description: Lookups that found a row.}
        lookup_misses: {type: integer, format: int64, description: Lookups that found none.}
        refreshed_at: {type: string, format: date-time, description: When a dimension's source was last read.}
        age_seconds: {type: number, format: double, description: The time since `refreshed_at`.}
        tier: {type: string, description: What answered that read., example: mysql}
        tiers:
          type: object
          description: For a table that is looked up instead of held, the keys that each cache tier has answered.
          additionalProperties: {type: integer, format: int64}
          example: {memory: 950, redis: 40, mysql: 10}
        gone: {type: boolean, description: "Marks a monitor's table that was dropped or no longer matches. It keeps its rows."}
        refreshes: {type: integer, format: int64, description: Scans of a dimension.}
        refresh_failures: {type: integer, format: int64, description: Scans that failed.}
        scanning: {type: boolean, description: Marks a dimension whose source is being read now.}
        scanned_rows: {type: integer, format: int64, description: The rows that the scan under way has read.}
        lag: {type: integer, format: int64, x-go-type: uint64, description: "How many transactions a sink is behind, at most."}
        stuck: {type: boolean, description: "Marks a sink whose destination refuses its next change, which can be skipped."}
        last_error: {type: string, description: Why the latest refresh or delivery failed. A success clears it.}
    ScriptProblem:
      type: object
      required: [detail]
      properties:
        detail: {type: string}
        file: {type: string}
        line: {type: integer}
        column: {type: integer}
    Probe:
      type: object
      required: [status]
      properties:
        status: {type: string, example: ok}
    Problem:
      type: object
      description: An error, as in RFC 9457.
      required: [type, title, status, code, detail]
      properties:
        type: {type: string, example: "urn:joinery:problem:bad_event"}
        title: {type: string, example: Bad Request}
        status: {type: integer, example: 400}
        code:
          type: string
          description: |
            The stable name of the error; more may be added. 400: `bad_sql`, `unsupported`, `query_failed`, `bad_event`,
            `bad_request`. 401: `unauthorized`. 403: `forbidden`. 404: `not_found`. 405: `method_not_allowed`. 409: `refresh_held`.
            413: `too_large`. 415: `unsupported_media_type`. 422: `idempotency_reused`, `over_budget`. 500: `internal`.
            502: `source_failed`. 503: `lookup_unanswered`, `overloaded`, `unavailable`, `starting`, `shutting_down`. 507: `disk_full`.
          example: bad_event
        detail: {type: string, description: The cause and the fix.}
        hint: {type: string, description: "The part of `detail` that offers other names in place of an unknown one.", example: "did you mean orders?"}
        retry_after: {type: integer, description: "The seconds to wait before trying again, as in `Retry-After`."}
        file: {type: string, description: "In an apply, the name of the file at fault."}
        others:
          type: array
          description: In a dry run of an apply, the next 100 problems.
          items: {$ref: "#/components/schemas/ScriptProblem"}
        line: {type: integer, description: "The line of the script or body, or the position in an array, from 1."}
        column: {type: integer, description: "The column in that line of a script, from 1."}
        field: {type: string, description: The event's field or the parameter at fault., example: "items[2].sku"}
