package main

import (
	"testing"

	"github.com/joinery/joinery/enrich/pipetest"
)

func TestRatings(t *testing.T) {
	if err := pipetest.Run(t.Context(), config, t.Output(), "ratings.cases"); err != nil {
		t.Fatal(err)
	}
}
