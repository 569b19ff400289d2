package policy

import "testing"

func TestSettingsKeepTheirRegistriesAndLoseTheirCredentials(t *testing.T) {
	getenv := func(name string) string { return map[string]string{"GIVEN": "value"}[name] }
	const unchanged = ""
	for _, tc := range []struct{ name, text, want string }{
		{"npm", "@team:registry=https://r.example/\n//r.example/:_authToken=abc\r\n_auth = \"abc\"\nalways-auth=true\n",
			"@team:registry=https://r.example/\n//r.example/:_authToken=\r\n_auth = \"\"\nalways-auth=true\n"},
		{"a variable that the task has", "//r.example/:_authToken=${GIVEN}\n", unchanged},
		{"one that it lacks, at which Yarn would stop", "npmAuthToken: \"${OTHER}\"\n", "npmAuthToken: \"\"\n"},
		{"a password with a dollar", "password=ab$GIVEN9x$\n", "password=\n"},
		{"Yarn 1", "registry \"https://r.example\"\n\"//r.example/:_authToken\" \"abc\"\n",
			"registry \"https://r.example\"\n\"//r.example/:_authToken\" \"\"\n"},
		{"Yarn", "npmScopes:\n  team:\n    npmAuthIdent: me:abc\n    npmRegistryServer: https://r.example\n",
			"npmScopes:\n  team:\n    npmAuthIdent: \n    npmRegistryServer: https://r.example\n"},
		{"Bun", `team = { token = "abc", url = "https://r.example" }`, `team = { token = "", url = "https://r.example" }`},
		{"pip", "index-url = https://me:abc@r.example/simple\nextra-index-url =\n  https://abc@other.example\n",
			"index-url = https://r.example/simple\nextra-index-url =\n  https://other.example\n"},
		{"a password with an at sign", "GOPROXY=https://me@example.com:a@c@r.example,direct\n", "GOPROXY=https://r.example,direct\n"},
		{"a scope in a path", "registry=https://r.example/@team/\n", unchanged},
		{"a proxy", "https-proxy=http://me:abc@proxy.example:3128\nsystemProp.https.proxyPassword=abc\n", unchanged},
		{"Cargo", "[registries.team]\nindex = \"ssh://git@r.example/index\"\ntoken = 'abc'\n",
			"[registries.team]\nindex = \"ssh://git@r.example/index\"\ntoken = \"\"\n"},
		{"Gradle", "repoUser=me\nrepoPassword=a b c\norg.gradle.jvmargs=-Xmx2g\n", "repoUser=me\nrepoPassword=\norg.gradle.jvmargs=-Xmx2g\n"},
		{"git", "[url \"https://x:abc@git.example/\"]\n\tinsteadOf = git@git.example:\n[http]\n\textraHeader = Authorization: Basic abc\n",
			"[url \"https://git.example/\"]\n\tinsteadOf = git@git.example:\n[http]\n\textraHeader = \n"},
		{"a helper of git's", "\thelper = \"!f() { echo password=abc; }; f\"\n", "\thelper = \"\"\n"},
		{"git's own", "[user]\n\temail = me@example.com\n\tsigningkey = ABCD1234\n[color \"status\"]\n\theader = bold\n", unchanged},
		{"Bundler", "BUNDLE_GEMS__EXAMPLE__COM: \"me:abc\"\nBUNDLE_JOBS: \"4\"\n", "BUNDLE_GEMS__EXAMPLE__COM: \"\"\nBUNDLE_JOBS: \"4\"\n"},
		{"Maven", "<server><id>team</id><password>\nabc</password></server><name>Private-Token</name> <value>abc</value>",
			"<server><id>team</id><password></password></server><name>Private-Token</name> <value></value>"},
		{"NuGet", `<add key="team" value="https://r.example"/><packageSourceCredentials><team><add value="abc"/></team></packageSourceCredentials>`,
			`<add key="team" value="https://r.example"/><packageSourceCredentials></packageSourceCredentials>`},
		{"curl", "user = \"me:abc\"\nheader = \"Authorization: Bearer abc\"\n", "user = \"me:\"\nheader = \"\"\n"},
	} {
		if tc.want == unchanged {
			tc.want = tc.text
		}
		if got := string(WithoutCredentials([]byte(tc.text), getenv)); got != tc.want {
			t.Errorf("%s:\n got %q\nwant %q", tc.name, got, tc.want)
		}
	}
}
