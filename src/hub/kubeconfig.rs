//! Turns a member's kubeconfig Secret into a client configuration, if it is safe to use.

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

const KEY: &str = "kubeconfig";

pub async fn config(secret: &Secret) -> anyhow::Result<Config> {
    let bytes = (secret.data.as_ref().and_then(|data| data.get(KEY)))
        .with_context(|| format!("it has no key {KEY:?}"))?;
    // The parser's errors quote the text, which holds a token.
    let kubeconfig = (str::from_utf8(&bytes.0).ok().and_then(|text| Kubeconfig::from_yaml(text).ok()))
        .with_context(|| format!("its key {KEY:?} does not hold a kubeconfig"))?;
    vet(&kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // Callers repeat what failed from the newest state, which a client retrying for minutes would hold up.
    config.default_retry = false;
    Ok(config)
}

/// Whoever writes the Secret must not be able to run programs in the hub or read its files.
fn vet(kubeconfig: &Kubeconfig) -> anyhow::Result<()> {
    let users = kubeconfig.auth_infos.iter().filter_map(|user| user.auth_info.as_ref()).flat_map(|user| {
        [
            (user.exec.is_some(), "exec", "runs a command"),
            (user.auth_provider.is_some(), "auth-provider", "can run a command"),
            (user.token_file.is_some(), "tokenFile", "reads a local file"),
            (user.client_certificate.is_some(), "client-certificate", "reads a local file"),
            (user.client_key.is_some(), "client-key", "reads a local file"),
        ]
    });
    let clusters =
        kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref()).flat_map(|cluster| {
            [
                (cluster.certificate_authority.is_some(), "certificate-authority", "reads a local file"),
                (
                    cluster.insecure_skip_tls_verify == Some(true),
                    "insecure-skip-tls-verify",
                    "trusts any server",
                ),
            ]
        });
    match users.chain(clusters).find(|(set, ..)| *set) {
        Some((_, field, why)) => {
            bail!("its kubeconfig sets {field}, which {why}; use inline data, as `stowage join` does")
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vetted(user: &str, cluster: &str) -> anyhow::Result<()> {
        let text = format!(
            "{{users: [{{name: u, user: {{{user}}}}}], \
              clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:1', {cluster}}}}}]}}"
        );
        vet(&Kubeconfig::from_yaml(&text).unwrap())
    }

    #[test]
    fn accepts_inline_data() {
        vetted("token: dummy", "certificate-authority-data: ZHVtbXk=").unwrap();
    }

    #[test]
    fn refuses_commands_and_files_by_name() {
        let cases = [
            ("exec: {command: dummy}", "", "exec"),
            ("auth-provider: {name: gcp, config: {cmd-path: dummy}}", "", "auth-provider"),
            ("tokenFile: dummy", "", "tokenFile"),
            ("client-certificate: dummy", "", "client-certificate"),
            ("client-key: dummy", "", "client-key"),
            ("token: dummy", "certificate-authority: dummy", "certificate-authority"),
            ("token: dummy", "insecure-skip-tls-verify: true", "insecure-skip-tls-verify"),
        ];
        for (user, cluster, field) in cases {
            let error = vetted(user, cluster).unwrap_err().to_string();
            assert!(error.contains(&format!("sets {field},")), "{error}");
        }
    }
}
