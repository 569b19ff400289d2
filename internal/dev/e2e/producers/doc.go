// Package producers tests the real binary with the built-in producer, against a
// scripted model on loopback.
package producers
