package typed

import (
	"encoding/json"
	"slices"

	"go.yaml.in/yaml/v4"
)

// object is a JSON object that keeps its order, so that columns and routes are listed as they were declared.
type object []member

type member struct {
	key   string
	value any
}

func ref(schema string) object { return object{{"$ref", "#/components/schemas/" + schema}} }

func (o object) index(key string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.key == key })
}

// get returns the value at the end of a path of keys, or nil.
func (o object) get(path ...string) any {
	i := o.index(path[0])
	switch {
	case i < 0:
		return nil
	case len(path) == 1:
		return o[i].value
	}
	return o.at(path[0]).get(path[1:]...)
}

func (o object) at(path ...string) object {
	found, _ := o.get(path...).(object)
	return found
}

// with returns a copy that has value at the end of a path of keys.
func (o object) with(value any, path ...string) object {
	if len(path) > 1 {
		value = o.at(path[0]).with(value, path[1:]...)
	}
	o = slices.Clone(o)
	if i := o.index(path[0]); i >= 0 {
		o[i].value = value
		return o
	}
	return append(o, member{path[0], value})
}

func (o object) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, m := range o {
		key, _ := json.Marshal(m.key)
		value, err := json.Marshal(m.value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, key...), ':'), value...)
	}
	return append(out, '}'), nil
}

func parseYAML(text string) (object, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, err
	}
	root, err := fromYAML(document.Content[0])
	parsed, _ := root.(object)
	return parsed, err
}

func fromYAML(node *yaml.Node) (value any, err error) {
	children := make([]any, len(node.Content))
	for i, child := range node.Content {
		if children[i], err = fromYAML(child); err != nil {
			return nil, err
		}
	}
	switch node.Kind {
	case yaml.SequenceNode:
		return children, nil
	case yaml.MappingNode:
		members := object{}
		for i := 0; i < len(children); i += 2 {
			members = append(members, member{node.Content[i].Value, children[i+1]})
		}
		return members, nil
	default:
		err = node.Decode(&value)
		return value, err
	}
}
