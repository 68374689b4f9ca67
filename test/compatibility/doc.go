// Package compatibility tests that this build can open the stores of earlier builds. Each
// directory of testdata has a frozen store of each kind, with a listing of its contents.
package compatibility
