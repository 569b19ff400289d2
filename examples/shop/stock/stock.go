// Package stock knows what is on the shelves.
package stock

// Has reports whether item is on the shelf.
func Has(shelf []string, item string) bool {
	for _, name := range shelf {
		if name == item {
			return true
		}
	}
	return false
}
