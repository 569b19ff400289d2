package mask

import (
	"slices"
	"testing"
)

func TestInFile(t *testing.T) {
	const pem = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmU\n-----END OPENSSH PRIVATE KEY-----"
	for _, tc := range []struct {
		name, content string
		want          []string
	}{
		{".env", "PORT=80808080\nexport API_TOKEN=first-value # old\r\nDB_PASSWORD='second value'\nMODE=development",
			[]string{"first-value", "second value"}},
		{".env.local", "STRIPE=sk_4eC39HqLyjW7Dar1tT\nDB=postgres://me:p%40ssword1@db/x", []string{"p%40ssword1", "p@ssword1", "sk_4eC39HqLyjW7Dar1tT"}},
		{".env", "NEXT_PUBLIC_API_KEY=4eC39HqLyjW7Dar1tT\nKEY_FILE=/etc/some/file\nTOKEN=${OTHER_TOKEN}", nil},
		{".npmrc", "registry=https://npm.example.com/\n//npm.example.com/:_authToken=npm-token-value", []string{"npm-token-value"}},
		{"c.json", `{"a":{"clientSecret":"quo\"ted-value","name":"not a secret"},"Authorization":"Bearer bearer-value"}`,
			[]string{"bearer-value", `quo"ted-value`}},
		{"account.json", `{"private_key": "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBg\n-----END PRIVATE KEY-----"}`,
			[]string{"-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBg\n-----END PRIVATE KEY-----"}},
		{"db.yml", "db:\n  host: database.internal\n  password: yaml-value\n", []string{"yaml-value"}},
		{"settings.xml", "<username>somebody1</username><password>maven-value</password>", []string{"maven-value"}},
		{".netrc", "machine example.com login somebody1 password netrc-value", []string{"netrc-value"}},
		{"id_ed25519", pem + "\n", []string{pem}},
		{"config/master.key", "0123456789abcdef0123456789abcdef\n", []string{"0123456789abcdef0123456789abcdef"}},
		{"local.py", "SECRET_KEY = 'python-value'\ntoken = request.token\n", []string{"python-value"}},
		{"VERSION", "1.22.333-beta\n", nil},
		{"image.png", "\x00password=binary-value", nil},
	} {
		var got []string
		for _, secret := range InFile(tc.name, []byte(tc.content)) {
			got = append(got, secret.Value)
		}
		slices.Sort(got)
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
