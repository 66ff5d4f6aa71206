//go:build unix

package fdlimit

import "syscall"

// limit returns the soft limit, which the Go runtime has raised to the hard one.
func limit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return assumed
	}
	return int(min(files.Cur, assumed))
}
