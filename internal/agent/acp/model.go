package acp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/heddle-run/heddle/internal/text/plain"
)

// setModelMethod is how agents took a model before the protocol had config options.
const setModelMethod = "session/set_model"

// newSession is the answer to session/new, with the list of models that the SDK no longer knows.
type newSession struct {
	ID      sdk.SessionId             `json:"sessionId"`
	Options []sdk.SessionConfigOption `json:"configOptions"`
	Models  struct {
		Current   string `json:"currentModelId"`
		Available []struct {
			ID   string `json:"modelId"`
			Name string `json:"name"`
		} `json:"availableModels"`
	} `json:"models"`
}

// menu is the models that an agent offers.
type menu struct {
	// option is empty for an agent that takes setModelMethod.
	option  sdk.SessionConfigId
	current string
	models  []offer
}

type offer struct{ id, name string }

func (s newSession) menu() menu {
	if m, found := menuIn(s.Options); found {
		return m
	}
	m := menu{current: s.Models.Current}
	for _, model := range s.Models.Available {
		m.models = append(m.models, offer{model.ID, model.Name})
	}
	return m
}

func menuIn(options []sdk.SessionConfigOption) (m menu, found bool) {
	i := slices.IndexFunc(options, func(option sdk.SessionConfigOption) bool {
		s := option.Select
		return s != nil && (s.Id == "model" || s.Category != nil && *s.Category == sdk.SessionConfigOptionCategoryModel)
	})
	if i < 0 {
		return m, false
	}
	selector := options[i].Select
	var values []sdk.SessionConfigSelectOption
	if flat := selector.Options.Ungrouped; flat != nil {
		values = *flat
	} else if groups := selector.Options.Grouped; groups != nil {
		for _, group := range *groups {
			values = append(values, group.Options...)
		}
	}
	m = menu{option: selector.Id, current: string(selector.CurrentValue)}
	for _, value := range values {
		m.models = append(m.models, offer{string(value.Value), value.Name})
	}
	return m, true
}

// find returns the id of the one model that a name stands for: by its id, its name, or its id without the provider.
func (m menu) find(name string) (string, error) {
	if len(m.models) == 0 {
		return "", errors.New("it lets no model be chosen")
	}
	for _, matches := range []func(offer) bool{
		func(o offer) bool { return o.id == name },
		func(o offer) bool { return o.name == name },
		func(o offer) bool { return strings.HasSuffix(o.id, "/"+name) },
	} {
		if ids := m.ids(matches); len(ids) == 1 {
			return ids[0], nil
		} else if len(ids) > 1 {
			return "", fmt.Errorf("it has several of that name: %s", plain.Some(ids))
		}
	}
	return "", fmt.Errorf("it offers only %s", plain.Some(m.ids(func(offer) bool { return true })))
}

func (m menu) ids(matches func(offer) bool) (ids []string) {
	for _, o := range m.models {
		if matches(o) {
			ids = append(ids, o.id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// chooseModel returns the id of the session's model, which is empty if the agent does not say.
func (c *client) chooseModel(ctx context.Context, session newSession) (string, error) {
	offered := session.menu()
	if c.job.Model == "" {
		return offered.current, nil
	}
	id, err := offered.find(c.job.Model)
	if err != nil || id == offered.current {
		return id, err
	}
	if offered.option == "" {
		return id, c.conn.SendRequestNoResult(ctx, setModelMethod, map[string]any{"sessionId": session.ID, "modelId": id})
	}
	set, err := sdk.SendRequest[sdk.SetSessionConfigOptionResponse](c.conn, ctx, sdk.AgentMethodSessionSetConfigOption,
		sdk.SetSessionConfigOptionValueId{
			SessionId: session.ID, ConfigId: offered.option, Value: sdk.SessionConfigValueId(id),
		})
	if now, found := menuIn(set.ConfigOptions); found && now.current != id {
		return "", fmt.Errorf("it was asked for %s, and chose %s", id, now.current)
	}
	return id, err
}
