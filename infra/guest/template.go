package main

import (
	"encoding/json"
	"os"
)

const (
	templatePath = "/etc/paddock/template.json"
	profilePath  = "/etc/profile.d/00-paddock.sh"
	// Most /etc/profile files replace PATH, and then read the folder that holds this.
	profile = "# Set by Paddock: a login shell keeps the PATH that its template or its caller chose.\n" +
		"if [ -n \"${PADDOCK_PATH-}\" ]; then PATH=$PADDOCK_PATH; fi\n"
)

// template is what a build leaves on the disk, so that it goes along with every snapshot. All of it is optional.
type template struct {
	Version        int               `json:"version"`
	Env            map[string]string `json:"env"`
	User           string            `json:"user"`
	Workdir        string            `json:"workdir"`
	Start          *startRequest     `json:"start"`
	Ready          *startRequest     `json:"ready"`
	ReadyTimeoutMs uint64            `json:"readyTimeoutMs"`
}

func readTemplate() (found template) {
	if text, err := readSystemFile(templatePath); err == nil {
		warn(json.Unmarshal([]byte(text), &found))
	}
	return found
}

// lookUpUser finds an account of this machine. With no name it is the template's, whose folder is the template's too.
func lookUpUser(user string) (*account, template, error) {
	image := readTemplate()
	if user == "" {
		user = image.User
	}
	passwd, _ := readSystemFile("/etc/passwd")
	groups, _ := readSystemFile("/etc/group")
	found, err := findAccount(user, passwd, groups)
	return found, image, err
}

// startFolder is where relative paths begin.
func (t template) startFolder(user *account) string {
	return absolute(user.home, t.Workdir)
}

func keepPathInLoginShells() error {
	if _, err := os.Stat("/etc/profile"); err != nil {
		return nil
	}
	return editFile(profilePath, func(string) string { return profile })
}
