package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// hookEnvironment points a hook's kubectl at the run's own cluster, as the run's own user. It puts a file that chooses
// them ahead of the user's kubeconfigs, whose other contexts so remain. forget deletes that file.
func (e *environment) hookEnvironment() (settings []string, forget func(), err error) {
	config, err := e.hookKubeconfig()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	dir, err := os.MkdirTemp("", "cpjoin-hook-")
	if err != nil {
		return nil, nil, err
	}
	forget = func() { _ = os.RemoveAll(dir) }
	files := []string{filepath.Join(dir, "kubeconfig")}
	if err := clientcmd.WriteToFile(config, files[0]); err != nil {
		forget()
		return nil, nil, err
	}
	if explicit := *e.kube.KubeConfig; explicit != "" {
		files = append(files, realPath(explicit))
	}
	files = append(files, clientcmd.NewDefaultClientConfigLoadingRules().Precedence...)
	return []string{
		clientcmd.RecommendedConfigPathEnvVar + "=" + strings.Join(files, string(filepath.ListSeparator)),
		"CPJOIN_CONTEXT=" + config.CurrentContext,
	}, forget, nil
}

// hookKubeconfig only names the context, and so copies no credential, unless flags such as --server or --as amend it.
func (e *environment) hookKubeconfig() (clientcmdapi.Config, error) {
	raw, err := e.kube.ToRawKubeConfigLoader().RawConfig()
	own := *clientcmdapi.NewConfig()
	own.CurrentContext = cmp.Or(*e.kube.Context, raw.CurrentContext)
	if err != nil || !e.amendsContext {
		return own, err
	}
	config, err := e.kube.ToRESTConfig()
	if err != nil {
		return own, err
	}
	const name = "cpjoin"
	absolute := func(file string) string {
		if file == "" {
			return ""
		}
		return realPath(file)
	}
	context := cmp.Or(raw.Contexts[own.CurrentContext], clientcmdapi.NewContext())
	server := cmp.Or(raw.Clusters[cmp.Or(*e.kube.ClusterName, context.Cluster)], clientcmdapi.NewCluster())
	own.CurrentContext = name
	own.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: context.Namespace}
	own.Clusters[name] = &clientcmdapi.Cluster{
		Server: config.Host, TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
		CertificateAuthority: absolute(config.CAFile), CertificateAuthorityData: config.CAData,
		ProxyURL: server.ProxyURL,
	}
	own.AuthInfos[name] = &clientcmdapi.AuthInfo{
		ClientCertificate: absolute(config.CertFile), ClientCertificateData: config.CertData,
		ClientKey: absolute(config.KeyFile), ClientKeyData: config.KeyData,
		Token: config.BearerToken, TokenFile: absolute(config.BearerTokenFile),
		Impersonate: config.Impersonate.UserName, ImpersonateUID: config.Impersonate.UID,
		ImpersonateGroups: config.Impersonate.Groups, ImpersonateUserExtra: config.Impersonate.Extra,
		AuthProvider: config.AuthProvider, Exec: config.ExecProvider,
	}
	return own, nil
}

// amendsContext reports one of kubectl's flags that changes which server is asked, or by whom.
func amendsContext(cmd *cobra.Command) (amends bool) {
	harmless := []string{"kubeconfig", "context", "namespace", "cache-dir", "request-timeout", "disable-compression"}
	cmd.InheritedFlags().VisitAll(func(flag *pflag.Flag) {
		amends = amends || flag.Changed && !slices.Contains(harmless, flag.Name)
	})
	return amends
}
