package depfile

import "testing"

func FuzzChangedSettings(f *testing.F) {
	f.Add(`{"scripts": {"test": "jest"}}`, `{"scripts": {"test": "true"}, "dependencies": {"a": "1"}}`)
	f.Add("[package]\nname = 'a'\n", "[target.'cfg(unix)'.dependencies]\nb = '1'\n[[test]]\nname = 'a'\n")
	f.Add("module a\n\ngo 1.25\n", "module a\nrequire (\n\tb.org/b v1.0.0\n)\nignore ./cart\n")
	f.Add("[options]\ninstall_requires =\n  a\n", "[tool:pytest]\naddopts = -q\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, name := range Names() {
			_, _ = ChangedSettings(name, []byte(before), []byte(after)) // It may refuse, but not panic.
			if keys, err := ChangedSettings(name, []byte(after), []byte(after)); len(keys) > 0 || err != nil {
				t.Errorf("%s differs from itself in %q, %v", name, keys, err)
			}
		}
	})
}
