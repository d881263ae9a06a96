package renewal

import (
	"errors"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Clocks differ, so a certificate that was only just issued may seem to have more than its period left.
const lifeTolerance = 24 * time.Hour

// withLifeLeft has kubeadm issue for no less than the old certificate has left. Some installers issue for 100 years.
func withLifeLeft(
	config kubeadm.ClusterConfiguration, left time.Duration, kubeadmVersion string,
) (kubeadm.ClusterConfiguration, error) {
	if left-lifeTolerance <= Validity(config) {
		return config, nil
	}
	text := config.Text
	if strings.HasSuffix(config.APIVersion, "/v1beta3") {
		if !kubeadm.CertificateValidity.In(kubeadm.MinorOf(kubeadmVersion)) {
			return config, errors.New("kubeadm before 1.31 issues only for a year")
		}
		migrated, err := configfile.Migrate(kubeadm.ClusterConfigKey, []byte(text))
		if err != nil {
			return config, err
		}
		text = string(migrated.Output)
	}
	// Up to the next hour, unless that overflows.
	left = max(left, left.Truncate(time.Hour)+time.Hour)
	text, err := configfile.SetString(text, left.String(), "certificateValidityPeriod")
	if err != nil {
		return config, err
	}
	return kubeadm.ParseClusterConfiguration(text)
}
