// Package thin tests a client that has none of Heddle's code, with the real grpcurl.
package thin
