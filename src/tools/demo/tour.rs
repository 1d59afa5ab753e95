//! What the demo prints. Every id and count in it comes from a real request.

use std::io::{self, Write};
use std::net::SocketAddr;

use super::backend::Backend;
use super::calls::{CallError, count, send_and_describe, times};
use super::outage::Outage;
use super::post::Post;

const CHARGING: Effect = Effect {
    verb: "charged",
    count_path: "/v1/charges",
};

const SHIPPING: Effect = Effect {
    verb: "shipped",
    count_path: "/v1/shipments",
};

pub struct Tour {
    pub backend: SocketAddr,
    pub proxy: SocketAddr,
    pub admin: SocketAddr,
    pub admin_token: String,
    pub webhook_secret: String,
}

/// Something that a request makes the backend do.
struct Effect {
    verb: &'static str,
    /// Where the backend says how often it has done so.
    count_path: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum TourError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Print(#[from] io::Error),
}

impl Tour {
    pub async fn print(&self, backend: &mut Backend) -> Result<(), TourError> {
        print("A client pays, then retries with the same Idempotency-Key:")?;
        let payment = Post::charge("order-1");
        print(&self.compare(&payment, &CHARGING).await?)?;

        print("Stripe sends one signed webhook twice:")?;
        let event = Post::webhook("evt_1", &self.webhook_secret);
        print(&self.compare(&event, &SHIPPING).await?)?;

        print(
            "The backend crashes in the middle of a payment, and two more come while it is down:",
        )?;
        let outage = Outage {
            backend,
            proxy: self.proxy,
            admin: self.admin,
            admin_token: &self.admin_token,
        };
        print(&outage.run().await?)?;

        print(&self.things_to_try())?;
        Ok(())
    }

    fn things_to_try(&self) -> String {
        let Self {
            backend,
            proxy,
            admin,
            admin_token,
            webhook_secret,
        } = self;
        let pay_command = Post::charge("order-5").to_curl(*proxy);
        let webhook_command = Post::webhook("evt_2", webhook_secret).to_curl(*proxy);
        let hang_up_command = Post::dropped_charge("order-6").to_curl(*proxy);
        format!(
            "\
Your turn, in another terminal. Pay twice, and get the same charge:
{pay_command}

Deliver a webhook twice, and get the same shipment:
{webhook_command}

Lose an answer that no lookup can find. Retries are held until you settle it in the console:
{hang_up_command}

See what the backend really charged:
  curl http://{backend}/v1/charges

Proxy    http://{proxy}
Backend  http://{backend}
Console  http://{admin}  (token: {admin_token})
Press Ctrl-C to stop."
        )
    }

    /// Sends `post` twice to the backend and twice to the proxy, and returns a line about each.
    async fn compare(&self, post: &Post, effect: &Effect) -> Result<String, CallError> {
        let direct = self.send_twice(post, effect, self.backend).await?;
        let proxied = self.send_twice(post, effect, self.proxy).await?;
        Ok(format!(
            "  without onceward   {direct}\n  through onceward   {proxied}\n"
        ))
    }

    /// Says how often the effect happened, and what the two answers were.
    async fn send_twice(
        &self,
        post: &Post,
        effect: &Effect,
        address: SocketAddr,
    ) -> Result<String, CallError> {
        let count_before = count(self.backend, effect.count_path).await?;
        let first = send_and_describe(post, address).await?;
        let second = send_and_describe(post, address).await?;
        let count_after = count(self.backend, effect.count_path).await?;

        let times = times(count_after.saturating_sub(count_before));
        let verb = effect.verb;
        Ok(format!("{verb} {times:<5}   {first}, then {second}"))
    }
}

/// Each part is printed as soon as it is known, since the outage takes a moment.
fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}
