package testservices

import "testing"

// EachSecureMySQL is EachMySQL on servers of the test's own, which have a certificate for 127.0.0.1.
// ca is the PEM file of its issuer, and wrongCA that of another.
func EachSecureMySQL(t *testing.T, test func(t *testing.T, db *Database, ca, wrongCA string)) {
	t.Helper()
	ca, wrong := newKeyPair(t, nil), newKeyPair(t, nil)
	leaf := newKeyPair(t, ca)
	for flavor := range databaseFlavors {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			server := &shared{start: databaseStarter(flavor, "--ssl-cert="+leaf.certificateFile, "--ssl-key="+leaf.keyFile)}
			test(t, testDatabase(t, flavor, server), ca.certificateFile, wrong.certificateFile)
		})
	}
}
