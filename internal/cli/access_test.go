package cli

import (
	"reflect"
	"strings"
	"testing"

	"github.com/joinery/joinery/api"
)

func TestAccessFlags(t *testing.T) {
	got, err := Access{
		ReadTokens: []string{"one:orders, shop.users:sink; two", "three\n"},
		Origins:    []string{"HTTPS://Shop.example:443/", "http://localhost:3000"},
		Hosts:      []string{"joinery:8080"},
	}.config()
	want := api.Config{
		Tokens: []api.Token{
			{Secret: "one", Role: api.RoleRead, Names: []string{"orders", "shop.users:sink"}},
			{Secret: "two", Role: api.RoleRead}, {Secret: "three", Role: api.RoleRead},
		},
		Origins: []string{"https://shop.example", "http://localhost:3000"},
		Hosts:   []string{"joinery"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for says, access := range map[string]Access{
		"token is empty":    {AdminTokens: []string{""}},
		"cannot be limited": {AdminTokens: []string{"hush:orders"}},
		"name is empty":     {WriteTokens: []string{"hush:"}},
		"between several":   {WriteTokens: []string{"hush,hush2"}},
		"given twice":       {AdminTokens: []string{"hush"}, ReadTokens: []string{"hush"}},
		"every web page":    {Origins: []string{"*"}},
		"--cors-origin":     {Origins: []string{"shop.example"}},
		"--allow-host":      {Hosts: []string{"http://joinery"}},
	} {
		if _, err := access.config(); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q and no token", err, says)
		}
	}
}
