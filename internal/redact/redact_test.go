package redact

import "testing"

func TestMaskTextRedactsOnlySecrets(t *testing.T) {
	for text, expected := range map[string]string{
		`Post "https://ada:s3@cret@host/a?k=s3cret&b=2": refused`:   `Post "https://***@host/a?k=***&b=***": refused`,
		`GET /hook?s3cret failed`:                                   `GET /hook?*** failed`,
		`GET /hook?czNjcmV0== failed`:                               `GET /hook?*** failed`,
		`{"url":"https:\/\/u:p@host\/?a=1\u0026b=s3cret"}`:          `{"url":"https:\/\/***@host\/?a=***"}`,
		`host=db password=s3cret user=ada`:                          `host=db password=*** user=ada`,
		`{"name":"ada","API_Key": "s3\"cret","pin_secret":1234}`:    `{"name":"ada","API_Key": "***","pin_secret":"***"}`,
		`{"password":"cut off in the mid`:                           `{"password":"***"`,
		`{"X-Api-Key":["s3cret", "s3]cret"],"Accept":["*/*"]}`:      `{"X-Api-Key":"***","Accept":["*/*"]}`,
		"echo: GET /\r\nX-Api-Key: s3 cret\r\nHost: a":              "echo: GET /\r\nX-Api-Key: ***\r\nHost: a",
		`sent Authorization: Bearer abc.s3cret.def`:                 `sent Authorization: Bearer ***`,
		`user="ada" password="s3 cret" pwd='s3 cret' ok=1`:          `user="ada" password=*** pwd=*** ok=1`,
		`sent "user=ada password=\"s3cret\"": no`:                   `sent "user=ada password=***": no`,
		`sent "{\"password\":\"s3\\\"cret\",\"a\":\"b\"}": no`:      `sent "{\"password\":\"***\",\"a\":\"b\"}": no`,
		`{User:ada Password:s3cret} map[X-Api-Key:[s3 cret] A:[b]]`: `{User:ada Password:***} map[X-Api-Key:*** A:[b]]`,
		`<a><ws:Password t="x">s3 cret</ws:Password><b>c</b></a>`:   `<a><ws:Password t="x">***</ws:Password><b>c</b></a>`,
		"a; name=\"password\"\r\n\r\ns3cret\r\n--b":                 "a; name=\"password\"\r\n\r\n***\r\n--b",
		`parse "smtp://ada:s3/cr?et@host": no`:                      `parse "smtp://***@host": no`,
		`GET http://host:80/u/ada@example.org`:                      `GET http://host:80/u/ada@example.org`,
		`dial tcp token.example:443: refused`:                       `dial tcp token.example:443: refused`,
		`invalid token: it has expired; ada@example.org, why?`:      `invalid token: it has expired; ada@example.org, why?`,
	} {
		if actual := MaskText(text); actual != expected {
			t.Errorf("%s\n     got %s\nexpected %s", text, actual, expected)
		}
	}
}
