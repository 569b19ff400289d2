// Package price does arithmetic on amounts in cents.
package price

// Discount takes percent off an amount, and never goes below zero.
func Discount(cents, percent int) int {
	result := cents - cents*percent/100
	if result < 0 {
		result = 0
	}
	return result
}
