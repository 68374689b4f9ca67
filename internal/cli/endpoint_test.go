package cli

import "testing"

func TestEndpointFormatsCommandWithoutSecrets(t *testing.T) {
	const database = "postgres://ann:hunter2@db.example/shop?later_schema=jobs&sslpassword=hunter2"
	for name, c := range map[string]struct {
		flags           EndpointFlags
		variable, value string
		expected        string
		omitsSecret     bool
	}{
		"the default":               {expected: "later why q"},
		"a directory":               {flags: EndpointFlags{Store: "my data"}, expected: "later why q --store 'my data'"},
		"a password":                {flags: EndpointFlags{Store: database}, expected: "later why q --store 'postgres://ann@db.example/shop?later_schema=jobs'", omitsSecret: true},
		"a password in LATER_STORE": {variable: "LATER_STORE", value: database, expected: "later why q"},
		"a flag over a variable":    {flags: EndpointFlags{Store: "data"}, variable: "LATER_URL", value: "http://ops.example", expected: "later why q --store data"},
		"a token":                   {flags: EndpointFlags{URL: "http://ops.example/?a=b", Token: "hunter2"}, expected: "later why q --url http://ops.example/", omitsSecret: true},
		"a token in LATER_TOKEN":    {flags: EndpointFlags{URL: "http://ops.example"}, variable: "LATER_TOKEN", value: "hunter2", expected: "later why q --url http://ops.example"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range []string{"LATER_STORE", "LATER_CONFIG", "LATER_URL", "LATER_TOKEN"} {
				t.Setenv(variable, map[string]string{c.variable: c.value}[variable])
			}
			endpoint, err := ResolveEndpoint(c.flags)
			if actual := endpoint.formatCommand("why", "q"); err != nil || actual != c.expected || (endpoint.omittedSecretHint != "") != c.omitsSecret {
				t.Fatalf("got %q, %q, %v", actual, endpoint.omittedSecretHint, err)
			}
		})
	}
}
