package check

import (
	"testing"

	"github.com/cpjoin/cpjoin/pkg/etcd"
)

func TestTheQuotaIsReportedWellBeforeItIsReached(t *testing.T) {
	for _, test := range []struct {
		member     etcd.Member
		flag, want string
	}{
		{etcd.Member{DBSize: 1 << 30}, "", ""},
		{etcd.Member{DBSize: 3 << 29}, "",
			"75% of its quota; 0.0 MB of it are in use; run `kubectl cpjoin etcd defrag`"},
		{etcd.Member{DBSize: 3 << 29}, "8589934592", ""},
		{etcd.Member{DBSize: 3 << 29}, "-1", ""},
		{etcd.Member{DBSize: 90, DBSizeInUse: 80, Quota: 100}, "", "raise etcd's quota-backend-bytes"},
		{etcd.Member{DBSize: 90, Quota: 100}, "", "blocking n1"},
	} {
		expect(t, test.want, NearQuota("n1", test.member, test.member.QuotaOr(test.flag)), optionally(test.want)...)
	}
}
