package sshconfig

// A syntax is the form of a keyword's arguments.
type syntax int

const (
	oneWord      syntax = iota
	oneOf               // one of keyword.values, in any case
	portNumber          // or a service name
	count               // 0 or more
	duration            // 1h30m, or none
	pathList            // or none alone
	wordsList           // one or more words
	assignments         // NAME=value ...
	restOfLine          // as written, with quotes and comments
	jumpList            // hops separated by commas
	algorithms          // names that match keyword.values
	hostPatterns        // Host
	criteria            // Match
	anything            // not looked at
)

const (
	yesNo    = "yes,no,true,false"
	yesNoAsk = yesNo + ",ask"

	// Algorithms are recognised by family, so that those of other releases pass.
	cipherNames = "aes*,chacha20-*,3des-*,arcfour*,blowfish-*,cast128-*,rijndael-*"
	macNames    = "hmac-*,umac-*"
	kexNames    = "curve*,diffie-hellman-*,ecdh-*,mlkem*,sntrup*,gss-*"
	keyNames    = "ssh-*,ecdsa-*,rsa-*,sk-*,webauthn-*"
)

// A keyword describes one ssh_config keyword.
type keyword struct {
	name   string // in lower case, and the present name of a renamed keyword
	syntax syntax
	values string
	// unsupported is the reason why a setting cannot be honoured. It is empty
	// for those that can, and for those that are harmless to ignore.
	unsupported string
	fatal       bool
}

// lookupKeyword takes a name in lower case.
func lookupKeyword(name string) keyword {
	name = currentName(name)
	for _, table := range []func(string) (keyword, bool){honoured, harmless, unsupported} {
		if k, ok := table(name); ok {
			k.name = name
			return k
		}
	}
	return keyword{name: unknownKeyword, syntax: anything}
}

const unknownKeyword = "(unknown)"

func currentName(name string) string {
	switch name {
	case "challengeresponseauthentication", "skeyauthentication", "tisauthentication":
		return "kbdinteractiveauthentication"
	case "dsaauthentication":
		return "pubkeyauthentication"
	case "identityfile2":
		return "identityfile"
	case "pubkeyacceptedkeytypes":
		return "pubkeyacceptedalgorithms"
	case "smartcarddevice":
		return "pkcs11provider"
	case "protocolkeepalives", "setuptimeout": // Debian's
		return "serveraliveinterval"
	}
	return name
}

// honoured has the keywords that end up in Settings, or steer the reading.
func honoured(name string) (k keyword, ok bool) {
	switch name {
	case "host":
		k.syntax = hostPatterns
	case "match":
		k.syntax = criteria
	case "include", "canonicaldomains", "canonicalizepermittedcnames":
		k.syntax = wordsList
	case "hostname", "user", "hostkeyalias", "identityfile", "certificatefile", "identityagent", "forwardagent",
		"bindaddress", "preferredauthentications", "controlpath", "tag", "ignoreunknown", "refuseconnection":
		k.syntax = oneWord
	case "port":
		k.syntax = portNumber
	case "connectionattempts", "serveralivecountmax", "requiredrsasize", "canonicalizemaxdots":
		k.syntax = count
	case "connecttimeout", "serveraliveinterval":
		k.syntax = duration
	case "userknownhostsfile", "globalknownhostsfile", "revokedhostkeys":
		k.syntax = pathList
	case "setenv":
		k.syntax = assignments
	case "proxycommand", "knownhostscommand":
		k.syntax = restOfLine
	case "proxyjump":
		k.syntax = jumpList
	case "identitiesonly", "hashknownhosts", "nohostauthenticationforlocalhost", "passwordauthentication",
		"kbdinteractiveauthentication", "clearallforwardings", "permitlocalcommand", "canonicalizefallbacklocal", "proxyusefdpass":
		k = keyword{syntax: oneOf, values: yesNo}
	case "pubkeyauthentication":
		k = keyword{syntax: oneOf, values: yesNo + ",unbound,host-bound"}
	case "stricthostkeychecking":
		k = keyword{syntax: oneOf, values: yesNoAsk + ",off,accept-new"}
	case "addressfamily":
		k = keyword{syntax: oneOf, values: "any,inet,inet6"}
	case "canonicalizehostname": // fatal for the names that it would look up
		k = keyword{syntax: oneOf, values: yesNo + ",always"}
	case "ciphers":
		k = keyword{syntax: algorithms, values: cipherNames}
	case "macs":
		k = keyword{syntax: algorithms, values: macNames}
	case "kexalgorithms":
		k = keyword{syntax: algorithms, values: kexNames}
	case "hostkeyalgorithms", "pubkeyacceptedalgorithms", "casignaturealgorithms":
		k = keyword{syntax: algorithms, values: keyNames}
	default:
		return k, false
	}
	return k, true
}

// harmless has the keywords that concern ssh's terminal, logs, prompts, tuning
// and sharing of connections, or only qualify an unsupported keyword.
func harmless(name string) (k keyword, ok bool) {
	switch name {
	case "batchmode", "enableescapecommandline", "enablesshkeysign", "exitonforwardfailure", "forkafterauthentication",
		"forwardx11trusted", "gatewayports", "gssapidelegatecredentials", "stdinnull", "streamlocalbindunlink", "visualhostkey":
		k = keyword{syntax: oneOf, values: yesNo}
	case "compression":
		k = keyword{syntax: oneOf, values: "yes,no"}
	case "controlmaster":
		k = keyword{syntax: oneOf, values: yesNoAsk + ",auto,autoask"}
	case "requesttty":
		k = keyword{syntax: oneOf, values: yesNo + ",force,auto"}
	case "sessiontype":
		k = keyword{syntax: oneOf, values: "none,subsystem,default"}
	case "updatehostkeys":
		k = keyword{syntax: oneOf, values: yesNoAsk}
	case "loglevel":
		k = keyword{syntax: oneOf, values: "quiet,silent,fatal,error,info,verbose,debug,debug1,debug2,debug3"}
	case "numberofpasswordprompts":
		k.syntax = count
	case "forwardx11timeout":
		k.syntax = duration
	case "controlpersist", "escapechar", "fingerprinthash", "hostbasedacceptedalgorithms", "hostbasedkeytypes",
		"kbdinteractivedevices", "keepalive", "obscurekeystroketiming", "streamlocalbindmask", "syslogfacility",
		"tcpkeepalive", "tunneldevice", "warnweakcrypto", "xauthlocation":
		k.syntax = oneWord
	case "addkeystoagent", "channeltimeout", "ipqos", "logverbose", "permitremoteopen", "rekeylimit", "sendenv":
		k.syntax = wordsList
	case "versionaddendum",
		// Retired: ssh ignores them too.
		"afstokenpassing", "cipher", "compressionlevel", "fallbacktorsh", "globalknownhostsfile2", "kerberosauthentication",
		"kerberostgtpassing", "protocol", "rhostsauthentication", "rhostsrsaauthentication", "rsaauthentication",
		"useblacklistedkeys", "useprivilegedport", "userknownhostsfile2", "useroaming", "usersh",
		// Apple's: where its ssh keeps passphrases.
		"usekeychain",
		// Added by distributions.
		"gssapiclientidentity", "gssapikexalgorithms", "gssapirenewalforcesrekey", "gssapiserveridentity", "gssapitrustdns":
		k.syntax = anything
	default:
		return k, false
	}
	return k, true
}

// unsupported has the keywords that are reported unless they are switched off.
func unsupported(name string) (k keyword, ok bool) {
	switch name {
	case "bindinterface":
		k = keyword{fatal: true, unsupported: "a connection cannot be bound to an interface; use BindAddress"}
	case "checkhostip":
		k = keyword{syntax: oneOf, values: yesNo, unsupported: "the host key is checked under the host's name only"}
	case "verifyhostkeydns":
		k = keyword{syntax: oneOf, values: yesNoAsk, unsupported: "host keys are not looked up in DNS"}
	case "gssapiauthentication", "gssapikeyexchange":
		k = keyword{syntax: oneOf, values: yesNo, unsupported: "GSSAPI is not tried"}
	case "hostbasedauthentication":
		k = keyword{syntax: oneOf, values: yesNo, unsupported: "host-based authentication is not tried"}
	case "pkcs11provider", "securitykeyprovider":
		k = keyword{unsupported: "keys on a token are used only through an agent"}
	case "remotecommand", "localcommand":
		k = keyword{syntax: restOfLine, unsupported: "the command is not run"}
	case "localforward", "remoteforward", "dynamicforward":
		k = keyword{syntax: wordsList, unsupported: "the port is not forwarded"}
	case "forwardx11":
		k = keyword{syntax: oneOf, values: yesNo, unsupported: "X11 is not forwarded"}
	case "tunnel":
		k = keyword{syntax: oneOf, values: yesNo + ",point-to-point,ethernet", unsupported: "no tunnel device is opened"}
	default:
		return k, false
	}
	return k, true
}
