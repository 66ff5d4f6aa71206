package decode

const (
	MaxRejected, MaxIgnored        = maxRejected, maxIgnored
	MaxLineBytes, MaxRejectedBytes = maxLineBytes, maxRejectedBytes
	WindowBytes, MaxRecordBytes    = windowBytes, maxRecordBytes
	QuickRoom                      = quickRoom
)

var SplitDate = splitDate
