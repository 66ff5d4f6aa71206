package file

import (
	"github.com/joinery/joinery/changelog"
	filesink "github.com/joinery/joinery/changelog/file"
	"github.com/joinery/joinery/connector"
)

// Factory is the connector 'filesystem', whose tables can be read as a dimension or written as a sink.
var Factory = connector.Factory{Declare: declare, Open: open}

func declare(def connector.Definition) connector.Traits {
	return connector.Traits{
		Dimension: true, Rows: def.Options.RowsIdentity("sink."), Schedule: def.Options.Schedule(),
		Sink: true, Destination: def.Options.Identity("path"), SinkMode: changelog.Retract, Rewrites: true,
	}
}

func open(def connector.Definition) (connector.Table, error) {
	reader, err := New(def)
	if err != nil {
		return connector.Table{}, err
	}
	return connector.Table{Dimension: reader, Sink: filesink.New(def)}, nil
}
