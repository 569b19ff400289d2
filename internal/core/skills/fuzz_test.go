package skills

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
)

// FuzzSkillHeader holds that a skill loads or says why not, and that what loads can be
// sent, and written out again as proper YAML.
func FuzzSkillHeader(f *testing.F) {
	f.Add("---\nname: My Skill\ndescription: Use it: always # really\ntags: [a, b]\n---\nBody\n", true)
	f.Add("---\nname: x\ndescription: >\n  Two\n  lines\nmetadata:\n  keywords: &k [a]\ntags: *k\nhint: [a] [b]\n---\nBody\n", false)
	f.Fuzz(func(t *testing.T, text string, single bool) {
		n := newNotes("SKILL.md")
		bundle := parse([]byte(text), "place", single, n)
		if (bundle == nil) != (n.faults.Err() != nil) {
			t.Fatalf("got %v, with the faults %v", bundle, n.faults.Err())
		}
		if bundle == nil {
			return
		}
		if _, err := proto.Marshal(bundle); err != nil {
			t.Fatal(err)
		}
		for _, tag := range bundle.GetTags() {
			if err := checkLine("a tag", tag, maxTagBytes); err != nil {
				t.Fatal(err)
			}
		}
		proper := fmt.Sprintf("---\nname: %+q\ndescription: %+q\ntags:\n", bundle.GetName(), bundle.GetDescription())
		for tag := range slices.Values(bundle.GetTags()) {
			proper += fmt.Sprintf("  - %+q\n", tag)
		}
		if again := parse([]byte(proper+"---\n"+bundle.GetBody()), "place", single, n); !proto.Equal(again, bundle) {
			t.Fatalf("%v came back as %v: %v", bundle, again, n.faults.Err())
		}
	})
}
