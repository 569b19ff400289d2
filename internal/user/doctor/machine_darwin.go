package doctor

func surveyMachine(_, _ string) machine { return machine{isMac: true} }
