package binlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

var errUnreadable = errors.New("the binlog cannot be read from there")

// These flags are MySQL's. MariaDB gives their bits other meanings.
const (
	referencedFlag     = 1 << 1 // a table map's TM_REFERRED_FK_DB_F
	cascadesLoggedFlag = 1 << 4 // a rows event's USE_SQL_FOREIGN_KEY_F
)

// session is one connection. Once its context has ended, it leaves the stream alone.
type session struct {
	stream *Stream
	ctx    context.Context

	inTransaction bool
	touched       map[*Follower]bool
	// xid is the id of the open XA transaction.
	xid string

	mariaDB bool
	// mapped lists, on MariaDB, the tables that the open statement has locked for writing.
	mapped []tableName
}

func (c *session) read(server Server, start Position) error {
	err := c.readOnce(server, start)
	if server.TLSOptional && strings.Contains(err.Error(), "does not support TLS") {
		server.TLS = nil
		err = c.readOnce(server, start)
	}
	if answer, ok := errors.AsType[*mysql.MyError](err); ok && answer.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return fmt.Errorf("%w: %s", errUnreadable, answer.Message)
	} else if ok {
		return &Refusal{answer.Code, answer.Message}
	}
	// The library's text for these would quote rows.
	if _, ok := errors.AsType[*replication.EventError](err); ok || strings.HasPrefix(err.Error(), "panic") {
		return errUnreadable
	}
	return err
}

// readOnce always ends in an error.
func (c *session) readOnce(server Server, start Position) error {
	ctx, cancel := context.WithCancel(c.ctx)
	flavor := mysql.MySQLFlavor
	if server.MariaDB {
		flavor = mysql.MariaDBFlavor
	}
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		Host: server.Address, User: server.User, Password: server.Password, TLSConfig: server.TLS,
		Flavor: flavor, ServerID: server.ReplicaID, Localhost: "joinery",
		HeartbeatPeriod: heartbeat, ReadTimeout: silenceLimit, DisableRetrySync: true,
		TimestampStringLocation: time.UTC, DiscardGTIDSet: true, PayloadDecoderConcurrency: 1, EventCacheCount: 1,
		Logger: slog.New(slog.DiscardHandler), RowsEventDecodeFunc: c.decodeWanted, SynchronousEventHandler: c,
		// On closing, the library dials again to KILL its connection's id, which a restarted server may have given to
		// another. With ctx ended by then, that dial fails.
		Dialer: func(_ context.Context, _, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: silenceLimit}).DialContext(ctx, "tcp", address)
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
	})
	defer syncer.Close()
	defer cancel()
	events, err := syncer.StartSync(mysql.Position{Name: start.File, Pos: start.Offset})
	for err == nil {
		_, err = events.GetEvent(ctx)
	}
	return err
}

// decodeWanted spares the work for tables that nobody follows. Rows that it cannot decode are left out. So are
// partial JSON updates, which have no type, since the library prints those that it fails on.
func (c *session) decodeWanted(event *replication.RowsEvent, data []byte) error {
	start, err := event.DecodeHeader(data)
	if err != nil {
		return err
	}
	c.stream.mu.Lock()
	wanted := len(c.stream.route(event.Table.Schema, event.Table.Table).followers) > 0
	c.stream.mu.Unlock()
	if wanted && event.Type() != replication.EnumRowsEventTypeUnknown && event.DecodeData(start, data) != nil {
		event.Rows = nil
	}
	return nil
}

// HandleEvent is called by the library.
func (c *session) HandleEvent(event *replication.BinlogEvent) error {
	s := c.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	switch body := event.Event.(type) {
	case *replication.RotateEvent:
		if file := string(body.NextLogName); file != s.at.File {
			s.at = Position{Server: s.at.Server, File: file, Offset: uint32(body.Position)}
		}
		return nil
	case *replication.FormatDescriptionEvent:
		c.enterFile(event.Header.Timestamp)
		// Only a server's first file has this time, and only when read from its start. Since the file before,
		// the server may have run with its log off or filtered.
		if body.CreateTimestamp != 0 {
			c.gap()
		}
	case *replication.TransactionPayloadEvent:
		for _, inner := range body.Events {
			c.handle(inner)
		}
	default:
		c.handle(event)
	}
	if !c.inTransaction && s.live {
		s.at.Offset = max(s.at.Offset, event.Header.LogPos)
		s.notifyWaiters()
	}
	return c.ctx.Err()
}

// enterFile notices a file that only shares its name with the one that a follower knew, as after a reset.
func (c *session) enterFile(created uint32) {
	s := c.stream
	s.at.Created, s.live, s.err = created, true, nil
	var misled []*Follower
	for f := range s.followers {
		if f.from.File == s.at.File && f.from.Created != 0 && f.from.Created != created {
			misled = append(misled, f)
		}
	}
	if misled != nil {
		s.restart()
	}
	for _, f := range misled {
		f.from = Position{}
	}
}

func (c *session) handle(event *replication.BinlogEvent) {
	switch body := event.Event.(type) {
	case *replication.MariadbGTIDEvent:
		if !body.IsStandalone() {
			c.begin()
		}
	case *replication.TableMapEvent:
		if c.mariaDB {
			c.mapped = append(c.mapped, tableName{string(body.Schema), string(body.Table)})
		}
	case *replication.RowsEvent:
		c.handleRows(body)
		if body.Flags&replication.RowsEventStmtEndFlag != 0 {
			c.mapped = c.mapped[:0]
		}
	case *replication.XIDEvent:
		c.commit()
	case *replication.QueryEvent:
		c.handleStatement(newStatement(body.Schema, body.Query))
	case *replication.ExecuteLoadQueryEvent:
		// The library leaves this one's database and text unparsed, but both are in its bytes.
		c.handleStatement(newStatement(nil, event.RawData[replication.EventHeaderSize:]))
	default:
		if kind := event.Header.EventType; kind == replication.XA_PREPARE_LOG_EVENT {
			c.prepare()
		} else if kind == replication.INCIDENT_EVENT {
			c.gap()
		}
	}
}

func (c *session) gap() {
	for f := range c.stream.followers {
		if !c.stream.at.Before(f.from) {
			f.gap()
		}
	}
}

func (c *session) handleRows(event *replication.RowsEvent) {
	r := c.stream.route(event.Table.Schema, event.Table.Table)
	r.changed = time.Now()
	if len(r.followers) == 0 {
		return
	}
	rows := &Rows{Database: string(event.Table.Schema), Table: string(event.Table.Table), Names: event.Table.ColumnName, Changes: changesOf(event)}
	switch event.Type() {
	case replication.EnumRowsEventTypeInsert:
		rows.Kind = Insert
	case replication.EnumRowsEventTypeDelete:
		rows.Kind = Delete
	}
	rows.CascadesLogged = !c.mariaDB && event.Flags&cascadesLoggedFlag != 0
	rows.referenced = !c.mariaDB && event.Table.Flags&referencedFlag != 0
	// A table that refers to itself is listed twice.
	if own := slices.Index(c.mapped, tableName{rows.Database, rows.Table}); own >= 0 {
		rows.others = slices.Concat(c.mapped[:own], c.mapped[own+1:])
	}
	for _, f := range r.followers {
		if !c.stream.at.Before(f.from) {
			c.touched[f] = true
			f.handler.Rows(rows)
		}
	}
}

func changesOf(event *replication.RowsEvent) (changes []Change) {
	for i, image := range event.Rows {
		for _, column := range event.SkippedColumns[i] {
			image[column] = Omitted{}
		}
		switch kind := event.Type(); {
		case kind == replication.EnumRowsEventTypeInsert:
			changes = append(changes, Change{After: image})
		case kind == replication.EnumRowsEventTypeDelete:
			changes = append(changes, Change{Before: image})
		case i%2 == 1:
			before := event.Rows[i-1]
			for _, column := range event.SkippedColumns[i] {
				image[column] = before[column]
			}
			changes = append(changes, Change{Before: before, After: image})
		}
	}
	return changes
}

func (c *session) handleStatement(statement *Statement) {
	switch {
	case statement.text == "begin" || statement.StartsWith("xa start"):
		c.begin()
	case statement.text == "commit" || statement.text == "rollback":
		c.commit()
	case statement.StartsWith("xa end"):
		c.xid = statement.xid()
	case statement.StartsWith("xa commit", "xa rollback"):
		c.decide(statement.xid(), statement.StartsWith("xa commit"))
		c.commit()
	case !statement.StartsWith("savepoint", "rollback to", "analyze table", "grant", "revoke"):
		statement.inTransaction = c.inTransaction
		for f := range c.stream.followers {
			if !c.stream.at.Before(f.from) && f.handler.Statement(statement) {
				c.touched[f] = true
			}
		}
		if !c.inTransaction {
			c.commit()
		}
	}
}

func (c *session) begin() {
	c.inTransaction = true
	c.stream.rerouted = false
}

// prepare ends the first phase of an XA transaction, whose rows show only after an XA COMMIT.
func (c *session) prepare() {
	for f := range c.stream.followers {
		if len(f.unaffected) == maxPrepared {
			clear(f.unaffected)
		}
		if c.touched[f] || c.stream.rerouted {
			delete(f.unaffected, c.xid)
		} else if !c.stream.at.Before(f.from) {
			f.unaffected[c.xid] = true
		}
	}
	c.commit()
}

// decide ends the second phase. A commit names no table, so it is a gap for all who did not see that it spares them.
func (c *session) decide(xid string, committed bool) {
	for f := range c.stream.followers {
		if committed && !f.unaffected[xid] && !c.stream.at.Before(f.from) {
			f.handler.Gap()
		}
		delete(f.unaffected, xid)
	}
}

func (c *session) commit() {
	for f := range c.touched {
		if c.stream.followers[f] {
			f.handler.Commit(c.stream.at)
		}
	}
	clear(c.touched)
	c.inTransaction = false
	c.mapped = c.mapped[:0]
}
