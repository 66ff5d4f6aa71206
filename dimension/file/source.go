package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/joinery/joinery/internal/problem"
)

// contents reads a file from its start, and no further than it went when it was opened.
func contents(ctx context.Context, f *os.File, info fs.FileInfo) io.Reader {
	return cancellable{ctx, io.NewSectionReader(f, 0, info.Size())}
}

type cancellable struct {
	ctx    context.Context
	source io.Reader
}

func (c cancellable) Read(b []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.source.Read(b)
}

// explain words a failure to read. A bad row loses its code, since it is the source's fault, not a request's.
func explain(err error) error {
	if _, ok := errors.AsType[*problem.Error](err); ok {
		return errors.New(err.Error())
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the gzip data is cut short")
	}
	return err
}
