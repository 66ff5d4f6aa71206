package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/internal/secret"
)

// tokenSeparator lets one environment variable hold several tokens.
const tokenSeparator = ";"

// Access holds the flags that say who may call the server, as they were written.
type Access struct {
	AdminTokens, WriteTokens, ReadTokens          []string
	AdminTokenFile, WriteTokenFile, ReadTokenFile string
	TLSCert, TLSKey                               string
	Origins, Hosts                                []string
	Insecure                                      bool
}

func (a Access) config() (config api.Config, err error) {
	if config.Tokens, err = a.tokens(); err != nil {
		return config, err
	}
	config.AnyHost = a.Insecure
	for _, host := range a.Hosts {
		if host == "" || strings.ContainsAny(host, "/*") {
			return config, fmt.Errorf("--allow-host must be a name such as joinery.example.com, not %q", host)
		}
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
		config.Hosts = append(config.Hosts, strings.Trim(strings.TrimSpace(host), "[]"))
	}
	for _, written := range a.Origins {
		origin, err := parseOrigin(written)
		if err != nil {
			return config, err
		}
		if origin == "*" && config.Tokens == nil {
			return config, errors.New("--cors-origin * would let every web page run SQL here; name the origins, or set a token")
		}
		config.Origins = append(config.Origins, origin)
	}
	return config, nil
}

// tokens never quotes what it was given, since any part of it may be a secret.
func (a Access) tokens() (tokens []api.Token, err error) {
	files := map[api.Role]string{api.RoleAdmin: a.AdminTokenFile, api.RoleWrite: a.WriteTokenFile, api.RoleRead: a.ReadTokenFile}
	for role, values := range map[api.Role][]string{api.RoleAdmin: a.AdminTokens, api.RoleWrite: a.WriteTokens, api.RoleRead: a.ReadTokens} {
		if path := files[role]; path != "" {
			listed, err := readTokens(path)
			if err != nil {
				return nil, fmt.Errorf("--%s-token-file: %w", role, err)
			}
			values = slices.Concat(values, listed)
		}
		if len(values) == 0 {
			continue
		}
		for written := range strings.SplitSeq(strings.Join(values, tokenSeparator), tokenSeparator) {
			token, err := parseToken(role, written)
			if err != nil {
				return nil, fmt.Errorf("--%s-token: %w", role, err)
			}
			if slices.ContainsFunc(tokens, func(other api.Token) bool { return other.Secret == token.Secret }) {
				return nil, errors.New("a token is given twice; give each role and each list of names a token of its own")
			}
			tokens = append(tokens, token)
		}
	}
	return tokens, nil
}

// readTokens returns a file's lines, without blank ones and comments. It refuses an empty file, which would leave the server open.
func readTokens(path string) (written []string, _ error) {
	text, err := secret.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the file cannot be read: %w", err)
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			written = append(written, line)
		}
	}
	if written == nil {
		return nil, errors.New("the file has no token; write one to a line")
	}
	return written, nil
}

func parseToken(role api.Role, written string) (api.Token, error) {
	text, names, limited := strings.Cut(strings.TrimSpace(written), ":")
	token := api.Token{Secret: text, Role: role}
	switch {
	case text == "":
		return token, errors.New("a token is empty; make one with: openssl rand -hex 24")
	case !isVisibleASCII(text) || strings.Contains(text, ","):
		return token, errors.New("a token must be ASCII with no space or comma; put ; between several")
	case !limited:
		return token, nil
	case role == api.RoleAdmin:
		return token, errors.New("an admin token cannot be limited to names, so it cannot hold a colon")
	}
	for name := range strings.SplitSeq(names, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			return token, errors.New("a name is empty; write TOKEN, or TOKEN:orders,by_city")
		}
		token.Names = append(token.Names, name)
	}
	return token, nil
}

// parseOrigin returns an origin as a browser sends it.
func parseOrigin(written string) (string, error) {
	origin := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(written), "/"))
	if origin == "*" {
		return origin, nil
	}
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" || origin != parsed.Scheme+"://"+parsed.Host || strings.Contains(origin, "*") {
		return "", fmt.Errorf("--cors-origin must be like https://shop.example.com or http://localhost:3000, not %q", written)
	}
	return strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]), nil
}

// certificate returns nil for plain HTTP.
func (a Access) certificate() (*tls.Certificate, error) {
	if a.TLSCert == "" && a.TLSKey == "" {
		return nil, nil
	}
	if a.TLSCert == "" || a.TLSKey == "" {
		return nil, errors.New("--tls-cert and --tls-key go together; give both")
	}
	if strings.Contains(a.TLSCert+a.TLSKey, "-----BEGIN") { // the error below would quote the key
		return nil, errors.New("--tls-cert and --tls-key take the paths of PEM files, not their text")
	}
	pair, err := tls.LoadX509KeyPair(a.TLSCert, a.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must be PEM files of a certificate and its key: %w", err)
	}
	return &pair, nil
}
