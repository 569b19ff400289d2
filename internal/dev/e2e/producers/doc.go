// Package producers tests the real binary with the built-in producer, against a
// scripted model on loopback, and with a scripted agent that speaks ACP.
package producers
