//! Validates an OpenID Connect ID token, which is a JWT that is signed with RS256.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde_json::Value;

/// How far this machine's clock may be ahead of the server's.
const MAX_SKEW_SECONDS: i64 = 300;

#[derive(Debug, Deserialize)]
pub struct Claims {
    pub sub: String,
    pub email: Option<String>,
    iss: String,
    aud: Value,
    exp: i64,
    nonce: Option<String>,
}

/// What a token has to say.
pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: Option<&'a str>,
}

/// Returns the claims of a token that one of the keys in the JWK set has signed, or else what is wrong with it.
pub fn validate(token: &str, key_set: &Value, expected: &Expected) -> Result<Claims, &'static str> {
    let claims = signed_claims(token, key_set).ok_or("has no valid signature")?;
    let audience = claims.aud.as_array().map_or(std::slice::from_ref(&claims.aud), Vec::as_slice);
    if claims.iss != expected.issuer {
        Err("is from another issuer")
    } else if !audience.iter().any(|client| client == expected.client_id) {
        Err("is for another program")
    } else if claims.exp < claw_util::now() / 1000 - MAX_SKEW_SECONDS {
        Err("has expired, or this machine's clock is wrong")
    } else if expected.nonce.is_some() && claims.nonce.as_deref() != expected.nonce {
        Err("belongs to another sign-in")
    } else {
        Ok(claims)
    }
}

fn signed_claims(token: &str, key_set: &Value) -> Option<Claims> {
    let decode = |text: &str| URL_SAFE_NO_PAD.decode(text).ok();
    let (signed, signature) = token.rsplit_once('.')?;
    let signature = decode(signature)?;
    // The header is not consulted: the algorithm is fixed, and every key of the issuer is as good as another.
    let verify = |key: &Value| {
        let key = RsaPublicKeyComponents { n: decode(key["n"].as_str()?)?, e: decode(key["e"].as_str()?)? };
        key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature).ok()
    };
    key_set["keys"].as_array()?.iter().find_map(verify)?;
    serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()
}
