// Package api is what a front end may ask of a session, and what it is told. It holds only data.
package api
