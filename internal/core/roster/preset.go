package roster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Presets are the entries of Modulatio's model_presets.json, whose keys an old roster gives as its models.
type Presets map[string]preset

type preset struct {
	Model     string `json:"model"`
	BaseURL   string `json:"base_url"`
	APIFormat string `json:"api_format"`
	AuthType  string `json:"auth_type"`
	Auth      struct {
		Variable string `json:"env_var"`
	} `json:"auth_config"`
	Tier      string   `json:"model_tier"`
	Cost      string   `json:"cost_class"`
	Strengths []string `json:"capability_tags"`
}

// ReadPresets reads such a file.
func ReadPresets(file, text string) (presets Presets, _ error) {
	err := json.Unmarshal([]byte(text), &presets)
	if err == nil {
		return presets, nil
	}
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if kind, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = kind.Offset
		err = fmt.Errorf("a JSON %s does not belong here", kind.Value)
	}
	report := &textfile.Report{File: file}
	report.Addf(1+strings.Count(text[:min(int(offset), len(text))], "\n"), "this is no file of model presets: %v", err)
	return nil, report.Err()
}

// locate gives a producer the preset's model, address and key.
func (p preset) locate(producer *heddlev1.Producer) error {
	key := producer.GetModel()
	format := strings.ToLower(strings.TrimSpace(p.APIFormat))
	switch {
	case p.Model == "" || p.BaseURL == "":
		return fmt.Errorf("the preset %.80q lacks its model or its base_url", key)
	case format != "openai" && format != "anthropic" && format != "":
		return fmt.Errorf("the preset %.80q has the api_format %.40q: change that to openai or anthropic", key, p.APIFormat)
	case p.AuthType == "api_key" && p.Auth.Variable == "":
		return fmt.Errorf("the preset %.80q names no variable for its key: import this file with --key-env", key)
	case p.AuthType != "api_key" && p.AuthType != "none" && p.AuthType != "":
		return fmt.Errorf("the preset %.80q logs in by %.40s, and a producer takes only a key: import this file with "+
			"--base-url and --key-env, or give its tasks a `tool` that has that login", key, p.AuthType)
	}
	producer.Model = p.Model
	producer.BaseUrl = p.BaseURL
	producer.KeyEnv = p.Auth.Variable
	if format != "anthropic" {
		return nil
	}
	producer.Api = heddlev1.ModelApi_MODEL_API_MESSAGES
	// That API's clients add the version themselves.
	if address, err := url.Parse(p.BaseURL); err == nil && !strings.Contains(address.Path, "/v1") {
		producer.BaseUrl = address.JoinPath("v1").String()
	}
	return nil
}

// describe fills in the traits that a producer's own entry leaves out. One that Heddle does not know is inferred.
func (p preset) describe(producer *heddlev1.Producer) {
	tier, _ := words.Parse[heddlev1.ModelTier](p.Tier)
	cost, _ := words.Parse[heddlev1.CostClass](p.Cost)
	producer.Tier = cmp.Or(producer.GetTier(), tier)
	producer.Cost = cmp.Or(producer.GetCost(), cost)
	if len(producer.GetStrengths()) == 0 {
		producer.Strengths = Strengths(p.Strengths)
	}
}
