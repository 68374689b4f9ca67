package httputil

// CountJSONCommas counts the commas outside strings, which bounds the memory
// that decoding text takes. A limit on bytes does not: the three bytes of "{},"
// can decode to a struct of a hundred.
func CountJSONCommas(text []byte) (commaCount int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case c == ',' && !inString:
			commaCount++
		}
	}
	return commaCount
}
