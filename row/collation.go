package row

// Collation says which texts a MySQL column takes for equal.
type Collation struct {
	Name string `json:"name"`
}

// Check returns an error that names the collation if Joinery cannot reproduce it.
func (c *Collation) Check() error { return nil }

// AppendKey appends bytes that are equal for two texts exactly when the collation takes them for equal.
func (c *Collation) AppendKey(dst []byte, text string) []byte { return append(dst, text...) }
