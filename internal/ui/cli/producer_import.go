package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) producerImport() *cobra.Command {
	var baseURL word
	var keyEnv, presetsFile string
	cmd := a.command(&cobra.Command{
		Use: "import DIR...", Short: "Add the producers of an old roster",
		Long: `Add a producer for each ID.md in a folder, or for single files. That is the format of
Modulatio, a separate project with a roster of models. A model that is one of its
presets has its id, address and key's variable from there. Otherwise they are
inferred, where the id names a well-known provider.
--base-url and --key-env hold for every entry instead. No endpoint is contacted.`,
		Example: "  heddle producer import agents\n" +
			"  heddle producer import agents/coder.md --base-url http://localhost:8080/v1",
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		if _, err := roster.CleanBaseURL(string(baseURL)); baseURL != "" && err != nil {
			return caller.Invalid("--base-url: %w", err)
		}
		if err := roster.CheckKeyEnv(keyEnv); keyEnv != "" && err != nil {
			return caller.Invalid("--key-env: %w", err)
		}
		files, err := rosterFiles(args)
		if err != nil {
			return err
		}
		presets, err := readPresets(presetsFile)
		if err != nil {
			return caller.Invalid("%w", err)
		}
		return a.importRoster(ctx, conn, roster.Import{
			Providers: roster.WellKnown(os.Getenv), BaseURL: string(baseURL), KeyEnv: keyEnv,
			Presets: presets, Note: a.err.Say,
		}, files)
	}))
	cmd.Flags().Var(&baseURL, "base-url", "the `URL` of every entry's endpoint")
	cmd.Flags().StringVar(&keyEnv, "key-env", "", "the `NAME` of every entry's key's variable")
	cmd.Flags().StringVar(&presetsFile, "presets", "", "Modulatio's model_presets.json `FILE` (default: in ~/.config/modulatio)")
	return cmd
}

// readPresets returns none if no file is named and Modulatio has none.
func readPresets(named string) (roster.Presets, error) {
	home, _ := os.UserHomeDir()
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	name := cmp.Or(named, filepath.Join(config, "modulatio", "model_presets.json"))
	text, err := readText(name)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the presets: %w", err)
	}
	return roster.ReadPresets(name, text)
}

func rosterFiles(paths []string) (files []string, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, caller.Invalid("cannot read the roster: %w", err)
		}
		before := len(files)
		for _, entry := range entries {
			if name := strings.ToLower(entry.Name()); filepath.Ext(name) == ".md" && name != "readme.md" && name[0] != '.' {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		if len(files) == before {
			return nil, caller.Invalid("%s has no ID.md file; name the folder that holds the roster's entries",
				manifest.Quote(path))
		}
	}
	return files, nil
}

func readOldEntry(in roster.Import, name string) (*heddlev1.Producer, error) {
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: this is not a regular file", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := textfile.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return in.Read(name, data)
}

func (a *app) importRoster(ctx context.Context, conn *caller.Conn, in roster.Import, files []string) error {
	if err := conn.Connect(ctx); err != nil {
		return err
	}
	existing, err := producer.List(ctx, conn)
	if err != nil {
		return err
	}
	var imported []string
	fileOf := map[string]string{}
	broken := 0
	for _, file := range files {
		p, err := readOldEntry(in, file)
		if first := fileOf[p.GetName()]; err == nil && first != "" {
			err = fmt.Errorf("%s: %s has the id %s too; give this one another", file, first, p.GetName())
		}
		if err == nil {
			if _, err = a.putProducer(ctx, conn, p, existing); err == nil {
				fileOf[p.GetName()] = file
				imported = append(imported, p.GetName())
				continue
			}
			if !errors.Is(err, caller.ErrInvalid) {
				return err
			}
			err = fmt.Errorf("%s: %w", file, err)
		}
		if errors.Is(err, roster.ErrNotProducer) {
			a.err.Say("Skipped %s: %v.", file, err)
			continue
		}
		broken++
		a.err.Say("%v", err)
	}
	if imported != nil {
		if err := a.sayWhoServes(ctx, conn, imported...); err != nil {
			return err
		}
	}
	a.err.Say("Imported %s.", words.Count(len(imported), "producer"))
	if broken > 0 {
		return caller.Invalid("%s could not be imported", words.Count(broken, "file"))
	}
	return nil
}
