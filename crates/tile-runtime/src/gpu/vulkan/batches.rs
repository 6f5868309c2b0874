//! All of a device's streams on one hardware queue, in numbered batches.
//!
//! Commands join the open batch. It is submitted when it is full, when someone waits for it, or by
//! a thread once it has lingered, so a launch seldom pays for a submission and never waits long for
//! one. Batch `n` sets a timeline semaphore to `n`, so a number is all that an event needs.
//!
//! A queue's commands overlap unless a barrier parts them. A stream's next command gets one if the
//! stream has had a command or a wait since the last barrier; other streams' commands go without.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ash::vk;

use super::loader::Named;
use crate::gpu::driver::{Failure, FailureKind};
use crate::gpu::{Handle, MAX_LANES};
use crate::lock;

/// How long an open batch waits for more commands.
const LINGER: Duration = Duration::from_micros(100);
const BATCH_COMMANDS: usize = 256;
/// With this many batches unfinished, the next waits.
const MAX_IN_FLIGHT: usize = 256;
/// How long an ending process waits for its work.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// The number of a batch, from 1. It is done once that batch and all before it are.
pub(super) type Ticket = u64;

pub(super) struct Batches {
    device: ash::Device,
    queue: vk::Queue,
    semaphore: vk::Semaphore,
    state: Mutex<State>,
    opened: Condvar,
}

struct State {
    pool: vk::CommandPool,
    open: Option<vk::CommandBuffer>,
    commands: usize,
    submitted: Ticket,
    /// Every other command buffer, oldest first, with the batch that it last held.
    used: VecDeque<(Ticket, vk::CommandBuffer)>,
    /// The streams whose next command needs a barrier.
    unordered: u64,
    ends: [Ticket; MAX_LANES],
    /// Once work is lost, every later call fails as that one did.
    broken: Option<Failure>,
}

/// Every device's, for [`finish_all`].
static ALL: Mutex<Vec<&'static Batches>> = Mutex::new(Vec::new());

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// Keeps our thread and the driver's out of a driver whose statics are about to be destroyed.
extern "C" fn finish_all() {
    for batches in lock(&ALL).iter() {
        let Ok(mut state) = batches.working() else { continue };
        let _ = batches.block(state.submitted, LAST_WAIT);
        let (call, cause) = ("vkQueueSubmit", "the process is ending".into());
        state.broken = Some(Failure { call, kind: FailureKind::Other, cause });
    }
}

/// Puts [`finish_all`] ahead of the destructors of the statics that the driver and its layers have
/// made so far, since handlers run last first. They make some at their first use, and a handler
/// cannot be withdrawn, so this is done again ever more rarely.
fn renew_exit_handler() {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    if CALLS.fetch_add(1, Ordering::Relaxed).is_power_of_two() {
        atexit(finish_all);
    }
}

/// Orders the kernels and copies after it behind those before it.
///
/// # Safety
/// The buffer is recording, and is the caller's alone.
pub(super) unsafe fn barrier(device: &ash::Device, commands: vk::CommandBuffer) {
    use vk::AccessFlags as Access;
    let stages = vk::PipelineStageFlags::COMPUTE_SHADER | vk::PipelineStageFlags::TRANSFER;
    let writes = Access::SHADER_WRITE | Access::TRANSFER_WRITE;
    let all = writes | Access::SHADER_READ | Access::TRANSFER_READ;
    let memory = [vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(all)];
    let flags = vk::DependencyFlags::empty();
    // SAFETY: the caller's promise.
    unsafe { device.cmd_pipeline_barrier(commands, stages, stages, flags, &memory, &[], &[]) };
}

impl Batches {
    /// They and their thread last as long as the process.
    ///
    /// # Safety
    /// The device has a queue of this family, which nothing else uses.
    pub unsafe fn start(device: &ash::Device, family: u32) -> Result<&'static Batches, Failure> {
        let pool = (vk::CommandPoolCreateInfo::default().queue_family_index(family))
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let semaphore = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the caller's promise.
        let (queue, pool, semaphore) = unsafe {
            (
                device.get_device_queue(family, 0),
                device.create_command_pool(&pool, None).named("vkCreateCommandPool")?,
                device.create_semaphore(&semaphore, None).named("vkCreateSemaphore")?,
            )
        };
        let state = Mutex::new(State {
            pool,
            open: None,
            commands: 0,
            submitted: 0,
            used: VecDeque::new(),
            unordered: 0,
            ends: [0; _],
            broken: None,
        });
        let (device, opened) = (device.clone(), Condvar::new());
        let batches = &*Box::leak(Box::new(Batches { device, queue, semaphore, state, opened }));
        let thread = std::thread::Builder::new().name("tile-kernel submit".into());
        thread.spawn(|| batches.submit_lingering()).map_err(|error| Failure {
            call: "starting a thread",
            kind: FailureKind::Other,
            cause: error.to_string(),
        })?;
        lock(&ALL).push(batches);
        // Handlers run last first, so this one runs before those of the driver just loaded.
        atexit(finish_all);
        Ok(batches)
    }

    fn submit_lingering(&self) {
        loop {
            let idle = self.opened.wait_while(lock(&self.state), |state| state.open.is_none());
            let opened = idle.unwrap_or_else(PoisonError::into_inner).submitted + 1;
            std::thread::sleep(LINGER);
            // The next call on the device reports a failure.
            if self.submit_through(opened).is_err() {
                return;
            }
        }
    }

    fn working(&self) -> Result<MutexGuard<'_, State>, Failure> {
        let state = lock(&self.state);
        state.broken.clone().map_or(Ok(state), Err)
    }

    /// Has `record` add its commands behind all that `stream` has been given.
    pub fn push(
        &self,
        stream: Handle,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> Result<Ticket, Failure> {
        let state = &mut *self.working()?;
        let commands = match state.open {
            Some(commands) => commands,
            None => self.open(state)?,
        };
        if state.unordered & 1 << stream != 0 {
            // SAFETY: the buffer is open, and the lock is held.
            unsafe { barrier(&self.device, commands) };
            state.unordered = 0;
        }
        record(commands);
        let ticket = state.submitted + 1;
        state.unordered |= 1 << stream;
        state.ends[stream] = ticket;
        state.commands += 1;
        if state.commands == BATCH_COMMANDS {
            self.submit(state)?;
        }
        Ok(ticket)
    }

    /// Puts `stream` behind all that any stream has been given, `ticket` included.
    pub fn hold_back(&self, stream: Handle, ticket: Ticket) -> Result<(), Failure> {
        let state = &mut *self.working()?;
        state.unordered |= 1 << stream;
        state.ends[stream] = ticket.max(state.ends[stream]);
        Ok(())
    }

    /// What is done once all that `stream` has been given is.
    pub fn end_of(&self, stream: Handle) -> Result<Ticket, Failure> {
        Ok(self.working()?.ends[stream])
    }

    /// What is done once all that any stream has been given is.
    pub fn end(&self) -> Result<Ticket, Failure> {
        self.working().map(|state| state.submitted + u64::from(state.open.is_some()))
    }

    /// The latest ticket that is done.
    pub fn done(&self) -> Result<Ticket, Failure> {
        // SAFETY: the semaphore is a live timeline.
        unsafe { self.device.get_semaphore_counter_value(self.semaphore) }
            .named("vkGetSemaphoreCounterValue")
    }

    pub fn submit_through(&self, ticket: Ticket) -> Result<(), Failure> {
        let mut state = self.working()?;
        if ticket > state.submitted {
            self.submit(&mut state)?;
        }
        drop(state);
        renew_exit_handler();
        Ok(())
    }

    pub fn wait(&self, ticket: Ticket) -> Result<(), Failure> {
        self.submit_through(ticket)?;
        (self.block(ticket, Duration::MAX))
            .inspect_err(|failure| lock(&self.state).broken = Some(failure.clone()))
            .map(|()| renew_exit_handler())
    }

    fn block(&self, ticket: Ticket, limit: Duration) -> Result<(), Failure> {
        let (semaphores, values) = ([self.semaphore], [ticket]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        let nanoseconds = limit.as_nanos().try_into().unwrap_or(u64::MAX);
        // SAFETY: the semaphore is a live timeline.
        unsafe { self.device.wait_semaphores(&info, nanoseconds) }.named("vkWaitSemaphores")
    }

    fn open(&self, state: &mut State) -> Result<vk::CommandBuffer, Failure> {
        if state.used.len() >= MAX_IN_FLIGHT {
            self.block(state.used[0].0, Duration::MAX)?;
        }
        let done = self.done()?;
        let commands = match state.used.pop_front_if(|(ticket, _)| *ticket <= done) {
            Some((_, commands)) => commands,
            // SAFETY: the lock is held.
            None => unsafe { allocate(&self.device, state.pool, vk::CommandBufferLevel::PRIMARY)? },
        };
        let once = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the buffer is not pending, and its pool lets a beginning reset it.
        unsafe { self.device.begin_command_buffer(commands, &once) }
            .named("vkBeginCommandBuffer")?;
        (state.open, state.commands) = (Some(commands), 0);
        self.opened.notify_one();
        Ok(commands)
    }

    fn submit(&self, state: &mut State) -> Result<(), Failure> {
        let Some(commands) = state.open.take() else { return Ok(()) };
        let (buffers, semaphores, values) = ([commands], [self.semaphore], [state.submitted + 1]);
        let mut timeline =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let info = (vk::SubmitInfo::default().command_buffers(&buffers))
            .signal_semaphores(&semaphores)
            .push_next(&mut timeline);
        // SAFETY: the buffer is recording, and the lock guards it and the queue.
        let sent = unsafe {
            (self.device.end_command_buffer(commands).named("vkEndCommandBuffer")).and_then(|()| {
                self.device
                    .queue_submit(self.queue, &[info], vk::Fence::null())
                    .named("vkQueueSubmit")
            })
        };
        if let Err(failure) = sent {
            // Calls that have returned will never have their effect.
            let kind = FailureKind::Fault;
            return Err(state.broken.insert(Failure { kind, ..failure }).clone());
        }
        state.submitted += 1;
        state.used.push_back((state.submitted, commands));
        Ok(())
    }
}

/// # Safety
/// The pool is the device's, and is the caller's alone.
pub(super) unsafe fn allocate(
    device: &ash::Device,
    pool: vk::CommandPool,
    level: vk::CommandBufferLevel,
) -> Result<vk::CommandBuffer, Failure> {
    let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).level(level);
    // SAFETY: the caller's promise.
    let buffers = unsafe { device.allocate_command_buffers(&info.command_buffer_count(1)) };
    Ok(buffers.named("vkAllocateCommandBuffers")?[0])
}
