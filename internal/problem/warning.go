package problem

// Warning is a remark on a statement that succeeded.
type Warning struct {
	Code WarningCode
	// Key names the option or setting that the warning is about, if it is about the whole of one.
	Key  string
	Text string
}

// WarningCode is the kind of a Warning.
type WarningCode uint8

// The kinds of warning.
const (
	Advice   WarningCode = iota // the statement may not do what its author meant
	NoEffect                    // Joinery accepts something and ignores it, though Flink may not
)
