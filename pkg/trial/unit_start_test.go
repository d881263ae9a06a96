package trial

import "testing"

func TestUnitStart(t *testing.T) {
	service := Unit{
		files: []sourced{{"[Unit]\nAssertPathExists=/a\nConditionHost=x\nConditionHost=\n[Service]\n" +
			"EnvironmentFile=/flags\nEnvironmentFile=/gone\nEnvironmentFile=-/optional\nUnsetEnvironment=LANG\n" +
			"ExecStart=@/usr/bin/kubelet name $ARGS --hostname-override=%l\nExecStartPre=-/bin/sh -c 'echo $$0'\n",
			"unit"}},
		Facts: map[string]string{"hostname": "n1.example\n", "manager-environment": "LANG=C\nNO_PROXY=$'a, b'\n"},
	}
	same(t, service.Start(map[string][]byte{"/flags": []byte(`ARGS="--a --b"`)}), Start{
		Commands: []Command{
			{Key: "ExecStartPre", File: "unit", Words: []string{"/bin/sh", "-c", "echo $0"}, MayFail: true},
			{
				Key:   "ExecStart",
				File:  "unit",
				Words: []string{"/usr/bin/kubelet", "--a", "--b", "--hostname-override=n1"},
			},
		},
		Environment: map[string]string{"ARGS": "--a --b", "NO_PROXY": "a, b"},
		Conditions:  []string{"AssertPathExists=/a"}, MissingFiles: []string{"/gone"},
	})
}

func TestLoadedUnit(t *testing.T) {
	start := Unit{
		Facts: map[string]string{
			"loaded": `ExecStart={ path=/usr/bin/kubelet ; argv[]=/usr/bin/kubelet $A --c<5% ; ignore_errors=no ; pid=1 }
Environment="A=--a --b" B=1
EnvironmentFiles=/optional (ignore_errors=yes)
EnvironmentFiles=/gone (ignore_errors=no)
`,
		},
	}.Loaded().Start(nil)
	same(t, start.Commands[0].Words, []string{"/usr/bin/kubelet", "--a", "--b", "--c<5%"})
	same(t, start.MissingFiles, []string{"/gone"})
}

func TestSettingsOfTheProcess(t *testing.T) {
	service := Unit{
		files: []sourced{{"[Service]\nStandardOutput=file:/a\nStandardOutput=append:/b\nStandardError=journal\n" +
			"ReadWritePaths=/c\nReadWritePaths=/d\nRuntimeDirectory=kubelet\n", "unit"}},
	}
	same(t, service.Start(nil).Process, []string{"StandardOutput=append:/b", "ReadWritePaths=/c", "ReadWritePaths=/d"})
}
