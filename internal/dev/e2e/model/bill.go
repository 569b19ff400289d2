package model

// Usage is the tokens of one call, or of several.
type Usage struct {
	// Input includes CacheRead and CacheWrite, and Output includes Reasoning.
	Input, CacheRead, CacheWrite, Output, Reasoning int64
}

// Prices are in dollars for a million tokens.
type Prices struct{ Input, CacheRead, CacheWrite, Output float64 }

// Bill is the server's own count.
type Bill struct {
	Calls int
	Usage
	USD float64
}

// Bill adds up every call that was answered so far, on any of the APIs. A refusal is
// free, and so is a call whose agent had hung up before the script replied.
func (s *Server) Bill(p Prices) Bill {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := Bill{Calls: len(s.billed)}
	for _, u := range s.billed {
		b.Input += u.Input
		b.CacheRead += u.CacheRead
		b.CacheWrite += u.CacheWrite
		b.Output += u.Output
		b.Reasoning += u.Reasoning
	}
	b.USD = b.cost(p)
	return b
}

func (s *Server) charge(u Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.billed = append(s.billed, u)
}

func (u Usage) uncached() int64 { return u.Input - u.CacheRead - u.CacheWrite }

func (u Usage) cost(p Prices) float64 {
	return (float64(u.uncached())*p.Input + float64(u.CacheRead)*p.CacheRead +
		float64(u.CacheWrite)*p.CacheWrite + float64(u.Output)*p.Output) / 1e6
}

// report words the reply's usage as an API does, or is nil if it is left out.
func (reply Reply) report(word func(Usage) object) object {
	if reply.unreported {
		return nil
	}
	return word(*reply.usage)
}

func (u Usage) inChat() object {
	return object{
		"prompt_tokens": u.Input, "completion_tokens": u.Output, "total_tokens": u.Input + u.Output,
		"prompt_tokens_details":     object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
		"completion_tokens_details": object{"reasoning_tokens": u.Reasoning},
	}
}

// atMessageStart has Anthropic's input_tokens, which leave out what the cache had a part in.
func (u Usage) atMessageStart() object {
	return object{
		"input_tokens": u.uncached(), "cache_read_input_tokens": u.CacheRead,
		"cache_creation_input_tokens": u.CacheWrite, "output_tokens": 1,
	}
}

func (u Usage) atMessageEnd() object { return object{"output_tokens": u.Output} }

func (u Usage) inResponse() object {
	return object{
		"input_tokens": u.Input, "output_tokens": u.Output, "total_tokens": u.Input + u.Output,
		"input_tokens_details":  object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
		"output_tokens_details": object{"reasoning_tokens": u.Reasoning},
	}
}
