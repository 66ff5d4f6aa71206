package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/api/client"
)

// maxHeldBytes is how much of an unfinished transaction is kept in memory. The rest waits in a temporary file.
const maxHeldBytes = 8 << 20

// changePrinter words changes, and holds them back until their transaction is whole.
type changePrinter struct {
	Streams
	json, colour bool
	started      bool // a transaction has been printed
	held         bytes.Buffer
	spilled      *os.File
}

// take prints a transaction only at its last message, since one that is cut short is sent again whole.
func (p *changePrinter) take(message client.Message) error {
	if message.First {
		p.discard()
	}
	if len(message.Data) > 0 {
		if err := p.add(string(message.Data)); err != nil {
			return err
		}
	}
	if message.Cursor == "" {
		return nil
	}
	return p.commit()
}

func (p *changePrinter) add(message string) error {
	if !gjson.Valid(message) {
		return errNotJoinery
	}
	seq := gjson.Get(message, "seq").Uint()
	if reset := gjson.Get(message, "reset").Bool(); reset && p.json {
		fmt.Fprintf(&p.held, `{"seq":%d,"reset":true}`+"\n", seq)
	} else if reset && p.started {
		p.held.WriteString("-- reset: the rows below replace all those above\n")
	}
	gjson.Get(message, "changes").ForEach(func(_, change gjson.Result) bool {
		if op, values := change.Get("op"), change.Get("row"); p.json {
			fmt.Fprintln(&p.held, printableJSON(fmt.Sprintf(`{"seq":%d,"op":%s,"row":%s}`, seq, op.Raw, values.Raw)))
		} else {
			p.addText(op.Str, values)
		}
		return true
	})
	if p.held.Len() > maxHeldBytes {
		return p.spill()
	}
	return nil
}

func (p *changePrinter) addText(op string, values gjson.Result) {
	const red, green, plain = "\x1b[31m", "\x1b[32m", "\x1b[0m"
	if p.colour && strings.HasPrefix(op, "-") {
		p.held.WriteString(red)
	} else if p.colour {
		p.held.WriteString(green)
	}
	p.held.WriteString(printable(op))
	values.ForEach(func(name, value gjson.Result) bool {
		text := cellText(value)
		if value.Type == gjson.String && (text == "" || text == "NULL" || strings.ContainsAny(text, ` "=\`)) {
			text = printableJSON(value.Raw)
		}
		p.held.WriteString("  " + printable(name.Str) + "=" + text)
		return true
	})
	if p.colour {
		p.held.WriteString(plain)
	}
	p.held.WriteByte('\n')
}

func (p *changePrinter) spill() (err error) {
	if p.spilled == nil {
		if p.spilled, err = os.CreateTemp("", "joinery-tail-"); err == nil {
			err = os.Remove(p.spilled.Name()) // it lasts until it is closed
		}
	}
	if err == nil {
		_, err = p.held.WriteTo(p.spilled)
	}
	if err != nil {
		return fmt.Errorf("a large transaction needs a temporary file; set TMPDIR, or use --from now: %w", err)
	}
	return nil
}

func (p *changePrinter) commit() error {
	defer p.discard()
	p.started = true
	if p.spilled != nil {
		_, rewound := p.spilled.Seek(0, io.SeekStart)
		if _, err := io.Copy(p.Out, p.spilled); err != nil || rewound != nil {
			return errors.Join(rewound, err)
		}
	}
	_, err := p.held.WriteTo(p.Out)
	return err
}

func (p *changePrinter) discard() {
	p.held.Reset()
	if p.spilled != nil {
		_ = p.spilled.Close()
		p.spilled = nil
	}
}
