//! The configuration file. The mock cluster knows neither TLS nor SASL, so a stand-in takes the first calls.

use crate::harness::*;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const API_VERSIONS: i16 = 18;
const SASL_HANDSHAKE: i16 = 17;
const SASL_AUTHENTICATE: i16 = 36;
const UNSUPPORTED_VERSION: i16 = 35;

/// Answers as a broker does until the client logs in, and returns that request.
async fn await_login(mut client: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<Vec<u8>> {
    loop {
        let mut request = vec![0; client.read_u32().await? as usize];
        client.read_exact(&mut request).await?;
        let words = |words: &[i16]| Vec::from_iter(words.iter().flat_map(|word| word.to_be_bytes()));
        let reply = match [0, 2].map(|at| i16::from_be_bytes([request[at], request[at + 1]])) {
            [API_VERSIONS, 0] => words(&[0, 0, 3, API_VERSIONS, 0, 0, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0]),
            [API_VERSIONS, _] => words(&[UNSUPPORTED_VERSION, 0, 1, API_VERSIONS, 0, 0]),
            [SASL_HANDSHAKE, _] => [words(&[0, 0, 1, 5]), b"PLAIN".to_vec()].concat(),
            _ => return Ok(request),
        };
        client.write_all(&[&(reply.len() as u32 + 4).to_be_bytes(), &request[4..8], &reply].concat()).await?;
    }
}

#[tokio::test]
async fn it_logs_in_over_tls_only_to_a_broker_that_it_trusts() {
    let [trusted, other] = ["127.0.0.1"; 2].map(Identity::of);
    let (folder, listener) =
        (tempfile::tempdir().unwrap(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let config = format!(
        "brokers = ['{}']\ntls.ca_file = 'ca.pem'\nin = [{{topic = 't', to = 'events'}}]\n\
         sasl = {{mechanism = 'plain', username = 'kupon', password_env = 'PASSWORD'}}",
        listener.local_addr().unwrap()
    );
    trusted.save_certificate(&folder.path().join("ca.pem"));
    std::fs::write(folder.path().join("kafka.toml"), config).unwrap();
    let mut command = Process::serve_command(&folder.path().join("data"));
    let _server =
        Process::start(command.env("PASSWORD", "hunter2").arg("--kafka").arg(folder.path().join("kafka.toml"))).await;
    let call = async |identity: &Identity| {
        let (socket, _) = tokio::time::timeout(TIMEOUT, listener.accept()).await.unwrap()?;
        await_login(identity.acceptor().accept(socket).await?).await
    };
    assert!(call(&other).await.is_err());
    eventually("it logs in", async || call(&trusted).await.is_ok_and(|login| login.ends_with(b"\0kupon\0hunter2")))
        .await;
}

#[tokio::test]
async fn a_bad_file_stops_the_start_by_name_and_shows_no_password() {
    let (folder, example) = (tempfile::tempdir().unwrap(), include_str!("../../../../examples/kafka.toml"));
    let example = example.replace("kafka-1.example", "127.0.0.1").replace("kafka-2.example", "127.0.0.1");
    let faults = [
        ("password_env = \"KAFKA_PASSWORD\"", "pasword = \"hunter2\"", "line 9: unknown field `pasword`"),
        ("\"KAFKA_PASSWORD\"", "\"UNSET\"", "UNSET is not set"),
        ("SCRAM-SHA-512", "SCRAM", "sasl.mechanism"),
        ("[tls]", "[tls]\nca_file = 'missing.pem'", "tls.ca_file"),
        ("[tls]", "[tls]\nca_file = 'kafka.toml'", "ssl.ca.location"),
        ("[tls]", "[librdkafka]\n'ssl.key.pasword' = 'hunter2'", "librdkafka.ssl.key.pasword"),
        ("[tls]", "[librdkafka]\nacks = '1'", "`acks` must be set to `all`"),
        ("to = \"products\"", "to = \"product\"", "`to` is none of"),
        ("kupon.events", "marketing.events", "twice"),
        ("\"kupon.events\"", "'out'\nevents = ['coupon.used']", "kupon.coupon.used"),
    ];
    for (right, wrong, cause) in faults {
        std::fs::write(folder.path().join("kafka.toml"), example.replace(right, wrong)).unwrap();
        let mut command = Process::serve_command(&folder.path().join("data"));
        let refusal = refusal_to_start(
            command.env("KAFKA_PASSWORD", "hunter2").arg("--kafka").arg(folder.path().join("kafka.toml")),
        )
        .await;
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
    }
}
