package check

// Checks of certificates and their renewal.
var (
	AuthorityExpires    = optional("authority-expiry")
	CertificateKept     = optional("certificate-kept")
	CertificateNotInUse = optional("certificate-not-in-use")
	CertificateUnread   = optional("certificate-unread")
	KubeconfigIdentity  = mandatory("kubeconfig-identity")
)
