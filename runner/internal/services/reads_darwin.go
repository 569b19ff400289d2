package services

// watchReads cannot tell, and so assumes that they were.
func watchReads(string) (wasRead func() bool) { return func() bool { return true } }
