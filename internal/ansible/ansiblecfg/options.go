package ansiblecfg

// The names of the settings that no inventory variable stands for. The others
// have the name of their variable, such as "ansible_user".
const (
	Inventory          = "inventory"
	IgnoreExtensions   = "ignore_extensions"
	IgnorePatterns     = "ignore_patterns"
	PlaybookDir        = "playbook_dir"
	VaultPasswordFile  = "vault_password_file"
	VaultIdentity      = "vault_identity"
	VaultIdentities    = "vault_identity_list"
	PasswordFile       = "connection_password_file"
	BecomePasswordFile = "become_password_file"
	AskPassword        = "ask_pass"
	AskBecomePassword  = "become_ask_pass"
	AskVaultPassword   = "ask_vault_pass"
	BecomeSameUser     = "become_allow_same_user"
)

// A kind is the type of an option's value.
type kind int

const (
	text kind = iota
	password
	boolean
	number
	list
	path
	pathList
)

// An option is a setting that Ansible has. Its keys are written section.key and
// its environment variables lack their ANSIBLE_, unless they start with K8S_.
// Of each, the last that is set wins.
type option struct {
	name      string
	kind      kind
	keys, env string
}

var options = []option{
	{Inventory, pathList, "defaults.inventory", "INVENTORY"},
	{IgnoreExtensions, list, "defaults.inventory_ignore_extensions inventory.ignore_extensions", "INVENTORY_IGNORE"},
	{IgnorePatterns, list, "defaults.inventory_ignore_patterns inventory.ignore_patterns", "INVENTORY_IGNORE_REGEX"},
	{PlaybookDir, path, "defaults.playbook_dir", "PLAYBOOK_DIR"},
	{VaultPasswordFile, path, "defaults.vault_password_file", "VAULT_PASSWORD_FILE"},
	{VaultIdentity, text, "defaults.vault_identity", "VAULT_IDENTITY"},
	{VaultIdentities, list, "defaults.vault_identity_list", "VAULT_IDENTITY_LIST"},
	{PasswordFile, path, "defaults.connection_password_file", "CONNECTION_PASSWORD_FILE"},
	{BecomePasswordFile, path, "defaults.become_password_file", "BECOME_PASSWORD_FILE"},
	{AskPassword, boolean, "defaults.ask_pass", "ASK_PASS"},
	{AskBecomePassword, boolean, "privilege_escalation.become_ask_pass", "BECOME_ASK_PASS"},
	{AskVaultPassword, boolean, "defaults.ask_vault_pass", "ASK_VAULT_PASS"},
	{BecomeSameUser, boolean, "privilege_escalation.become_allow_same_user", "BECOME_ALLOW_SAME_USER"},

	{"ansible_connection", text, "defaults.transport", "TRANSPORT"},
	{"ansible_user", text, "defaults.remote_user", "REMOTE_USER"},
	{"ansible_port", number, "defaults.remote_port", "REMOTE_PORT"},
	{"ansible_private_key_file", path, "defaults.private_key_file", "PRIVATE_KEY_FILE"},
	{"ansible_timeout", number, "defaults.timeout ssh_connection.timeout", "TIMEOUT SSH_TIMEOUT"},
	{"ansible_host_key_checking", boolean, "defaults.host_key_checking ssh_connection.host_key_checking", "HOST_KEY_CHECKING SSH_HOST_KEY_CHECKING"},
	{"ansible_ssh_args", text, "ssh_connection.ssh_args", "SSH_ARGS"},
	{"ansible_ssh_common_args", text, "ssh_connection.ssh_common_args", "SSH_COMMON_ARGS"},
	{"ansible_ssh_extra_args", text, "ssh_connection.ssh_extra_args", "SSH_EXTRA_ARGS"},
	{"ansible_ssh_executable", text, "ssh_connection.ssh_executable", "SSH_EXECUTABLE"},

	{"ansible_docker_extra_args", text, "docker_connection.extra_cli_args", ""},
	{"ansible_podman_extra_args", text, "defaults.podman_extra_args", "PODMAN_EXTRA_ARGS"},
	{"ansible_podman_executable", text, "defaults.podman_executable", "PODMAN_EXECUTABLE"},
	{"ansible_chroot_exe", text, "chroot_connection.exe", "CHROOT_EXE"},
	{"ansible_kubectl_pod", text, "", "K8S_AUTH_POD"},
	{"ansible_kubectl_container", text, "", "K8S_AUTH_CONTAINER"},
	{"ansible_kubectl_namespace", text, "", "K8S_AUTH_NAMESPACE"},
	{"ansible_kubectl_context", text, "", "K8S_AUTH_CONTEXT"},
	{"ansible_kubectl_extra_args", text, "", "K8S_AUTH_EXTRA_ARGS"},
	{"ansible_kubectl_kubeconfig", text, "", "K8S_AUTH_KUBECONFIG"},
	{"ansible_kubectl_server", text, "", "K8S_AUTH_HOST K8S_AUTH_SERVER"},
	{"ansible_kubectl_username", text, "", "K8S_AUTH_USERNAME"},
	{"ansible_kubectl_password", password, "", "K8S_AUTH_PASSWORD"},
	{"ansible_kubectl_token", password, "", "K8S_AUTH_TOKEN K8S_AUTH_API_KEY"},
	{"ansible_kubectl_cert_file", text, "", "K8S_AUTH_CERT_FILE"},
	{"ansible_kubectl_key_file", text, "", "K8S_AUTH_KEY_FILE"},
	{"ansible_kubectl_ca_cert", text, "", "K8S_AUTH_SSL_CA_CERT"},
	{"ansible_kubectl_verify_ssl", text, "", "K8S_AUTH_VERIFY_SSL"},

	{"ansible_paramiko_user", text, "paramiko_connection.remote_user", "PARAMIKO_REMOTE_USER"},
	{"ansible_paramiko_port", number, "paramiko_connection.remote_port", "REMOTE_PARAMIKO_PORT"},
	{"ansible_paramiko_private_key_file", path, "paramiko_connection.private_key_file", "PARAMIKO_PRIVATE_KEY_FILE"},
	{"ansible_paramiko_timeout", number, "paramiko_connection.timeout", "PARAMIKO_TIMEOUT"},
	{"ansible_paramiko_host_key_checking", boolean, "paramiko_connection.host_key_checking", "PARAMIKO_HOST_KEY_CHECKING"},
	{"ansible_paramiko_proxy_command", text, "paramiko_connection.proxy_command", "PARAMIKO_PROXY_COMMAND"},

	{"ansible_become", boolean, "privilege_escalation.become", "BECOME"},
	{"ansible_become_method", text, "privilege_escalation.become_method", "BECOME_METHOD"},
	{"ansible_become_user", text, "privilege_escalation.become_user", "BECOME_USER"},
	{"ansible_become_password", password, "", "BECOME_PASS"},
	{"ansible_become_exe", text, "privilege_escalation.become_exe", "BECOME_EXE"},
	{"ansible_become_flags", text, "privilege_escalation.become_flags", "BECOME_FLAGS"},
	{"ansible_sudo_user", text, "sudo_become_plugin.user", "SUDO_USER"},
	{"ansible_sudo_pass", password, "sudo_become_plugin.password", "SUDO_PASS"},
	{"ansible_sudo_exe", text, "sudo_become_plugin.executable", "SUDO_EXE"},
	{"ansible_sudo_flags", text, "sudo_become_plugin.flags", "SUDO_FLAGS"},
	{"ansible_su_user", text, "su_become_plugin.user", "SU_USER"},
	{"ansible_su_pass", password, "su_become_plugin.password", "SU_PASS"},
	{"ansible_su_exe", text, "su_become_plugin.executable", "SU_EXE"},
	{"ansible_su_flags", text, "su_become_plugin.flags", "SU_FLAGS"},
	{"ansible_doas_user", text, "doas_become_plugin.user", "DOAS_USER"},
	{"ansible_doas_pass", password, "doas_become_plugin.password", "DOAS_PASS"},
	{"ansible_doas_exe", text, "doas_become_plugin.executable", "DOAS_EXE"},
	{"ansible_doas_flags", text, "doas_become_plugin.flags", "DOAS_FLAGS"},
}

// unsupported lists the options that change which hosts there are or how they are
// reached, and that have no effect here. The harmless values need no warning.
var unsupported = []struct {
	keys, env string
	harmless  []string
}{
	{"ssh_connection.pkcs11_provider", "PKCS11_PROVIDER", nil},
	{"", "PRIVATE_KEY", nil},
	{"connection.ssh_agent", "SSH_AGENT", []string{"none"}},
	{"paramiko_connection.host_key_auto_add", "PARAMIKO_HOST_KEY_AUTO_ADD", []string{"false", "no"}},
	{"paramiko_connection.look_for_keys", "PARAMIKO_LOOK_FOR_KEYS", []string{"true", "yes"}},
	{"docker_connection.working_dir", "DOCKER_WORKING_DIR", nil},
	{"docker_connection.privileged", "DOCKER_PRIVILEGED", []string{"false", "no"}},
	{"docker_connection.timeout", "DOCKER_TIMEOUT", nil},
	{"defaults.podman_timeout", "PODMAN_TIMEOUT", []string{"0"}},
	{"defaults.remote_addr", "PODMAN_HOST", nil},
	{"sudo_become_plugin.chdir", "SUDO_CHDIR", nil},
	{"defaults.executable", "EXECUTABLE", []string{"/bin/sh"}},
	{"defaults.hash_behaviour", "HASH_BEHAVIOUR", []string{"replace"}},
	{"defaults.precedence", "PRECEDENCE", nil},
	{"defaults.force_valid_group_names", "TRANSFORM_INVALID_GROUP_CHARS", []string{"never", "ignore"}},
	{"defaults.vars_plugins_enabled", "VARS_ENABLED", []string{"host_group_vars", "ansible.builtin.host_group_vars"}},
	{"defaults.yaml_valid_extensions", "YAML_FILENAME_EXT", nil},
	{"inventory_plugins.use_extra_vars", "INVENTORY_USE_EXTRA_VARS", []string{"false", "no"}},
}
