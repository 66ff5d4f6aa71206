package fleet

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/secret"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func TestANewWriterSendsTheDifferenceAndFencesTheLast(t *testing.T) {
	b, topic := newTestBroker(t, row.Schema{Columns: []row.Column{{Name: "id", Type: row.IntType}, {Name: "city", Type: row.StringType}}, Key: []int{0}})
	records := newRecordWriter(topic)
	inserts := func(cities map[int64]string) (changes []changelog.Change) {
		for id, city := range cities {
			changes = append(changes, changelog.Change{Row: []row.Value{row.Int(id), row.String(city)}})
		}
		return changes
	}
	publish := func(cities map[int64]string) *topicWriter {
		w, err := b.takeOver(t.Context(), topic.Name)
		noError(t, err)
		t.Cleanup(w.close)
		noError(t, errors.Join(records.write(inserts(cities), w.addIfNew), w.deleteRest(t.Context())))
		return w
	}
	old := publish(map[int64]string{1: "Oslo", 2: "Rome", 3: "Lima"})
	publish(map[int64]string{1: "Oslo", 2: "Bern", 4: "Kyiv"})
	if got := testservices.ReadTopic(t, testservices.Kafka(t), topic.Name); len(got) != 6 {
		t.Errorf("three rows and three changes took %d records", len(got))
	}
	noError(t, records.write(inserts(map[int64]string{1: "stale"}), old.add))
	if old.flush(t.Context(), true) == nil {
		t.Error("the replaced writer still writes")
	}
	want := map[string]string{`{"id":1}`: `{"id":1,"city":"Oslo"}`, `{"id":2}`: `{"id":2,"city":"Bern"}`, `{"id":4}`: `{"id":4,"city":"Kyiv"}`}
	if got := testservices.ReadCompacted(t, testservices.Kafka(t), topic.Name); !maps.Equal(got, want) {
		t.Errorf("the topic has %v", got)
	}
	if err := records.write(inserts(map[int64]string{1: strings.Repeat("x", maxRecordBytes)}), old.add); err == nil {
		t.Error("a row too large for Kafka was taken")
	}
}

func TestSecretsAreHiddenFromFlinksErrors(t *testing.T) {
	t.Setenv("DB_PASSWORD", "hunter2")
	var secrets secret.Set
	_, err := expand(map[string]string{"url": "x?p=${DB_PASSWORD}", "properties.sasl.jaas.config": `Module required password="open sesame";`}, &secrets)
	noError(t, err)
	if secrets.HideError(errors.New("bad hunter2 and open sesame")).Error() != "bad ****** and ******" {
		t.Errorf("got %v", secrets.HideError(errors.New("bad hunter2 and open sesame")))
	}
	if _, err := expand(map[string]string{"topic": "${NOT_SET_ANYWHERE}"}, &secrets); err == nil {
		t.Error("a variable that is not set was taken for empty")
	}
}
