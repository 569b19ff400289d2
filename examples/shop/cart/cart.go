// Package cart adds up an order.
package cart

import "example.com/shop/price"

// Total returns the cost of count items. Every third one is half price.
func Total(cents, count int) int {
	total := 0
	for i := 0; i < count; i++ {
		if i%3 == 2 {
			total += price.Discount(cents, 50)
		} else {
			total += cents
		}
	}
	return total
}
