//! The part of the tour in which the backend crashes, and nobody has to repair anything.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::backend::Backend;
use super::calls::{CallError, count, count_unknown_records, send_and_describe, times};
use super::post::Post;

/// The backend charges this order, and crashes before it answers.
const INTERRUPTED_ORDER: &str = "order-2";

/// These are paid while the backend is down.
const WAITING_ORDERS: [&str; 2] = ["order-3", "order-4"];

const DOWNTIME: Duration = Duration::from_millis(500);

const CHARGE_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Outage<'a> {
    pub backend: &'a mut Backend,
    pub proxy: SocketAddr,
    pub admin: SocketAddr,
    pub admin_token: &'a str,
}

impl Outage<'_> {
    /// Runs the outage, and returns a line about each payment.
    pub async fn run(mut self) -> Result<String, CallError> {
        let interrupted = Post::slow_charge(INTERRUPTED_ORDER);
        let first_answer = self.crash_during(&interrupted).await?;
        let waited_answers = self.pay_while_down().await?;
        let retry_answer = send_and_describe(&interrupted, self.proxy).await?;

        let answers = format!("{first_answer}, then {retry_answer} after a lookup");
        let mut text = self.line(INTERRUPTED_ORDER, &answers).await?;
        for (order, answer) in WAITING_ORDERS.iter().zip(&waited_answers) {
            text += &self.line(order, answer).await?;
        }
        let unknown = count_unknown_records(self.admin, self.admin_token).await?;
        text += &format!("  {unknown} payments are left for a person to settle.\n");
        Ok(text)
    }

    /// Sends a payment, and crashes the backend once it has charged. Returns what the client got.
    async fn crash_during(&mut self, payment: &Post) -> Result<String, CallError> {
        let crash = async {
            wait_until_charged(self.backend.address(), INTERRUPTED_ORDER).await?;
            self.backend.crash().await.map_err(CallError::Restart)
        };
        let (answer, ()) = tokio::try_join!(send_and_describe(payment, self.proxy), crash)?;
        Ok(answer)
    }

    /// Sends payments, and restarts the backend while they wait. Returns what each client got.
    async fn pay_while_down(&mut self) -> Result<Vec<String>, CallError> {
        let payments = WAITING_ORDERS.map(|order| pay_and_time(order, self.proxy));
        let restart = async {
            sleep(DOWNTIME).await;
            self.backend.restart().map_err(CallError::Restart)
        };
        let (answers, ()) = tokio::try_join!(try_join_all(payments), restart)?;
        Ok(answers)
    }

    async fn line(&self, order: &str, answers: &str) -> Result<String, CallError> {
        let charged = times(count_charges(self.backend.address(), order).await?);
        Ok(format!("  {order:<18} charged {charged:<5}   {answers}\n"))
    }
}

async fn pay_and_time(order: &str, proxy: SocketAddr) -> Result<String, CallError> {
    let started = Instant::now();
    let answer = send_and_describe(&Post::charge(order), proxy).await?;
    let waited_seconds = started.elapsed().as_secs_f32();
    Ok(format!("waited {waited_seconds:.1} s, then {answer}"))
}

async fn wait_until_charged(backend: SocketAddr, order: &str) -> Result<(), CallError> {
    let deadline = Instant::now() + CHARGE_TIMEOUT;
    while count_charges(backend, order).await? == 0 {
        if Instant::now() >= deadline {
            return Err(CallError::NeverCharged);
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

async fn count_charges(backend: SocketAddr, order: &str) -> Result<u64, CallError> {
    count(backend, &format!("/v1/charges?reference={order}")).await
}
