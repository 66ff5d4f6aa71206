// Package soak holds black-box tests that put the real binary through crashes, overload and outages.
//
// Each test has a quick form, which asserts nothing about time or memory. With JOINERY_SOAK set
// it runs at full size, logs its figures and checks their bounds. scripts/soak runs the full forms.
package soak
