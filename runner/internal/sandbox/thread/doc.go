// Package thread confines one thread of a supervisor, whose children are then confined too.
// That spares each command the start of another program.
package thread
