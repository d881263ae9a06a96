package sim

func init() {
	scripts["free-bytes"] = func(p *process) error {
		p.printf("1000000 4096\n")
		return nil
	}
}
