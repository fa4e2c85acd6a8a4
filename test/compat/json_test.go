package compat

import (
	"encoding/json"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// enumerations are the fields whose values a script compares with a fixed word.
var enumerations = []string{"action", "by", "controller", "kind", "request", "triedAs", "type"}

// fieldsOf returns the jq path and the type of every value in a document, after the name.
func fieldsOf(name, document string) facts {
	GinkgoHelper()
	var root map[string]any
	Expect(json.Unmarshal([]byte(document), &root)).To(Succeed())
	found := facts{}
	addFields(found, name+" ", root)
	return found
}

func addFields(found facts, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			addFields(found, path+"."+key, field)
			_, word := field.(string)
			_, number := field.(float64)
			// A version that is a number is a format's, and one that is a word is the program's.
			if word && slices.Contains(enumerations, key) || number && key == "version" {
				found.Insert(fmt.Sprintf("%s.%s = %v", path, key, field))
			}
		}
	case []any:
		found.Insert(path + " list")
		for _, element := range value {
			addFields(found, path+"[]", element)
		}
	case string:
		found.Insert(path + " string")
	case float64:
		found.Insert(path + " number")
	case bool:
		found.Insert(path + " boolean")
	case nil:
		found.Insert(path + " null")
	}
}
