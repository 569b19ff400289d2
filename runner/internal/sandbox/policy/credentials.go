package policy

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/adapter"
)

// place is a well-known path below a folder that a variable can move.
type place struct {
	// variable names that folder, and otherwise is where it lies in the home.
	variable, otherwise string
	names               []string
}

// paths returns where a place is by default, and where its variable puts it.
func (p place) paths(home string, getenv func(string) string) (paths []string) {
	for _, dir := range []string{filepath.Join(home, p.otherwise), getenv(p.variable)} {
		for _, name := range p.names {
			if filepath.IsAbs(dir) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return paths
}

// pathsOf finds places for every home of a request.
func pathsOf(places []place, r Request) (paths []string) {
	for _, home := range r.allHomes() {
		for _, p := range places {
			paths = append(paths, p.paths(home, r.getenv)...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (r Request) allHomes() []string {
	homes := append([]string{r.getenv("HOME")}, r.Homes...)
	slices.Sort(homes)
	return slices.DeleteFunc(slices.Compact(homes), func(home string) bool { return !filepath.IsAbs(home) })
}

var itself = []string{"."}

// wellKnownCredentials are keys and tokens, the stores of browsers and password managers,
// and the histories into which people paste such things.
var wellKnownCredentials = []place{
	{names: []string{
		".ssh", ".netrc", ".git-credentials", ".git-credential-cache", ".pgpass", ".my.cnf", ".mylogin.cnf",
		".aws", ".boto", ".s3cfg", ".oci", ".kube", ".minikube", ".vault-token", ".databrickscfg", ".kaggle",
		".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".fly", ".netlify",
		".wrangler", ".doppler", ".sentryclirc", ".pypirc", ".gem/credentials", ".m2/settings-security.xml",
		".ivy2/.credentials", ".sbt/.credentials", ".composer/auth.json", ".hex/hex.config", ".huggingface",
		".gemini", ".cursor/mcp.json", ".aider.conf.yml", ".env", ".password-store", ".1password", ".pki",
		".mozilla", ".thunderbird", ".var/app", "snap/firefox", "snap/chromium", ".Xauthority", ".ICEauthority",
		".bash_history", ".zsh_history", ".python_history", ".node_repl_history", ".psql_history", ".mysql_history",
	}},
	{"XDG_CONFIG_HOME", ".config", []string{
		"gh", "hub", "glab-cli", "tea", "git/credentials", "github-copilot", "gcloud", "doctl", "hcloud", "helm/registry",
		"containers/auth.json", "rclone", "sops", "op", "1Password", "Bitwarden", "Bitwarden CLI", "netlify", ".wrangler",
		"configstore", "stripe", "composer/auth.json", "pypoetry/auth.toml", "dart/pub-credentials.json",
		"google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "Slack", "discord", "Signal", "Code", "Cursor",
	}},
	{"XDG_DATA_HOME", ".local/share", []string{
		"keyrings", "kwalletd", "python_keyring", "gem/credentials", "uv/credentials", "com.vercel.cli",
		"fish/fish_history", "atuin",
	}},
	{"XDG_CACHE_HOME", ".cache", []string{"huggingface/token", "huggingface/stored_tokens", "git/credential"}},
	{"HF_HOME", ".cache/huggingface", []string{"token", "stored_tokens"}},
	{"CARGO_HOME", ".cargo", []string{"credentials", "credentials.toml"}},
	{"DOCKER_CONFIG", ".docker", []string{"config.json", "run", "desktop", "contexts"}},
	{"GNUPGHOME", ".gnupg", itself},
	{"AZURE_CONFIG_DIR", ".azure", itself},
	{"CLOUDSDK_CONFIG", ".config/gcloud", itself},
	{"GH_CONFIG_DIR", ".config/gh", itself},
}

// credentialVariables name a file of credentials, or a list of such.
var credentialVariables = []string{
	"KUBECONFIG", "NETRC", "GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
	"REGISTRY_AUTH_FILE", "SOPS_AGE_KEY_FILE", "PGPASSFILE", "XAUTHORITY",
}

// hostCredentials matter where a runner is root, or has its settings where the example unit does.
var hostCredentials = []string{
	"/etc/heddle", "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private", "/etc/krb5.keytab",
	"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key",
	"/etc/kubernetes", "/etc/rancher", "/var/lib/cloud",
}

func credentials(r Request) Rules {
	paths := slices.Concat(hostCredentials, pathsOf(wellKnownCredentials, r))
	for _, name := range credentialVariables {
		paths = append(paths, filepath.SplitList(r.getenv(name))...)
	}
	for _, home := range r.allHomes() {
		onlyHome := func(name string) string { return map[string]string{"HOME": home}[name] }
		paths = append(paths, adapter.PlacesOf(onlyHome).Hidden...)
	}
	return rulesFor(Hide, append(paths, adapter.PlacesOf(r.getenv).Hidden...)...)
}

// stateFolders are those of a Heddle home.
var stateFolders = []string{"controller", "runner", "laptop", "client", "keys"}

// heddleState hides the given folders, and the default home.
func heddleState(r Request, taskHome string) Rules {
	folders := slices.Concat(r.State, pathsOf([]place{{"XDG_STATE_HOME", ".local/state", []string{"heddle"}}}, r))
	var rules Rules
	for _, rule := range rulesFor(Hide, folders...) {
		// Someone may keep the state in a folder that has other things too.
		if !Within(cmp.Or(taskHome, "/"), rule.Path) && (!r.Direct || !Within(r.Dir, rule.Path)) {
			rules = append(rules, rule)
		} else {
			rules = append(rules, stateIn(rule.Path)...)
		}
	}
	return rules
}

func stateIn(home string) (rules Rules) {
	for _, name := range stateFolders {
		rules = append(rules, rulesFor(Hide, filepath.Join(home, name))...)
	}
	return rules
}
